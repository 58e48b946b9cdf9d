// The noise of the draw: a pure function of what it is keyed on, with no generator state.
//
// Each token has an Exp(1) value, made in two levels so that most are never computed. The least
// of a group's 64 values is Exp(1) / 64, at a uniformly chosen leader; every other token has that
// plus a fresh Exp(1). The leading 16 bits behind the least value come eight groups to a block, and
// bound it from below. Seeded text depends on every detail here.
#pragma once

#include "numeric/elementary.h"
#include "tokendraw/types.h"

namespace tokendraw {

inline constexpr i32 kGroupSize = 64;

TD_FN i32 group_of(Token id) { return id >> 6; }
TD_FN i32 index_in_group(Token id) { return id & (kGroupSize - 1); }

struct Block128 {
  u32 a, b, c, d;
};

// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
TD_FN Block128 philox(Block128 x, u64 key) {
  auto low = static_cast<u32>(key);
  auto high = static_cast<u32>(key >> 32);
  TD_UNROLL
  for (int round = 0; round < 10; ++round) {
    const u64 first = u64{0xD2511F53} * x.a;
    const u64 second = u64{0xCD9E8D57} * x.c;
    x = {static_cast<u32>(second >> 32) ^ x.b ^ low, static_cast<u32>(second),
         static_cast<u32>(first >> 32) ^ x.d ^ high, static_cast<u32>(first)};
    low += 0x9E3779B9;
    high += 0xBB67AE85;
  }
  return x;
}

// Exp(1) from the 62 leading bits of a uniform number, 31 to a word. It is at least 2^-64.
TD_FN float exponential(u32 high, u32 low) {
  const auto uniform = [](u32 h, u32 l) {
    return static_cast<float>(static_cast<i32>(h >> 1)) * 0x1p-31F +
           (static_cast<float>(static_cast<i32>(l >> 1)) + 0.5F) * 0x1p-62F;
  };
  return minus_log(uniform(~high, ~low), uniform(high, low));
}

// What a noise is for. Different purposes at one position are independent.
enum class Purpose : std::uint8_t { draw, proposal, verdict, residual, watermark };

// Each decision at one position has a coin of its own. A request's n-th XTC stage has kXtcCoin + n.
inline constexpr i32 kVerdictCoin = 0;
inline constexpr i32 kXtcCoin = 1;

struct GroupNoise {
  float least;
  i32 leader;
};

struct Noise {
  static constexpr i32 kGroupsPerBlock = 8;

  // The engine gives these two no meaning: they are a key, and what tells this step from others.
  u64 seed = 0;
  u64 context = 0;
  u32 attempt = 0;
  Purpose purpose = Purpose::draw;

  // The leading bits of groups [8 * index, 8 * index + 8), low half of a word first.
  [[nodiscard]] TD_FN Block128 leading_block(i32 index) const { return block(kLeading, index); }

  // Never above group(g).least, for g's leading bits.
  TD_FN static float least_bound(u32 leading) {
    return (static_cast<float>(static_cast<i32>(leading)) + 0x1p-50F) * (0.9999F * 0x1p-22F);
  }

  [[nodiscard]] TD_INLINE GroupNoise group(i32 g) const {
    const Block128 shared = leading_block(g >> 3);
    const u32 first = (g & 2) != 0 ? shared.b : shared.a;
    const u32 second = (g & 2) != 0 ? shared.d : shared.c;
    const u32 word = (g & 4) != 0 ? second : first;
    const u32 leading = (g & 1) != 0 ? word & 0xFFFF0000U : word << 16;
    const Block128 own = block(kGroup, g);
    return {exponential(leading | (own.a >> 16), own.b) / kGroupSize,
            static_cast<i32>(own.c % kGroupSize)};
  }

  [[nodiscard]] TD_FN float token(Token id, const GroupNoise& its_group) const {
    return in_group(id, block(kToken, id), its_group);
  }

  // The token's own block comes first, so that a device can compute all three side by side.
  [[nodiscard]] TD_INLINE float token(Token id) const {
    const Block128 own = block(kToken, id);
    return in_group(id, own, group(group_of(id)));
  }

  // Uniform on [0, 1).
  [[nodiscard]] TD_FN double coin(i32 which) const {
    const Block128 own = block(kCoin, which);
    return static_cast<double>(static_cast<i64>((u64{own.a} << 21) | (own.b >> 11))) * 0x1p-53;
  }

 private:
  enum Level : std::uint8_t { kLeading, kGroup, kToken, kCoin };

  TD_FN static float in_group(Token id, const Block128& own, const GroupNoise& its_group) {
    const float extra = exponential(own.a, own.b);
    return its_group.least + (index_in_group(id) == its_group.leader ? 0 : extra);
  }

  [[nodiscard]] TD_FN Block128 block(Level level, i32 index) const {
    const u32 what = static_cast<u32>(purpose) << 24 | static_cast<u32>(level) << 22;
    return philox({what | static_cast<u32>(index), attempt, static_cast<u32>(context),
                   static_cast<u32>(context >> 32)},
                  seed);
  }
};

// A token's score, noise / weight, and its id as one integer. The least score wins, and then the
// lower id, so the winner has the largest key. No key is 0.
TD_FN u64 score_key(float noise, float weight, Token id) {
  return ~(u64{bits_as<u32>(noise / weight)} << 32 | static_cast<u32>(id));
}

TD_FN Token token_of(u64 key) { return static_cast<Token>(~static_cast<u32>(key)); }

TD_FN float score_of(u64 key) { return bits_as<float>(~static_cast<u32>(key >> 32)); }

}  // namespace tokendraw
