// Which noise a watermarked sequence draws with. Marked text depends on every detail of
// context_at and marked_noise, and must stay detectable by later releases.
//
// The noise of a position is keyed on the secret key and its context, the tokens just before it. A
// context that came earlier in the history would bring the same noise again, which would bias the
// text and could make it loop. So the sequence remembers its contexts, and draws a repeated one
// with its seed.
#pragma once

#include <random>

#include "numeric/noise.h"
#include "sequence/arena.h"
#include "sequence/text_hash.h"

namespace tokendraw {

inline constexpr i32 kWatermarkContext = 4;  // tokens
// Below these bits of a context's hash, a table entry has room for a position.
inline constexpr i32 kContextBits = 39;

// A hash of the kWatermarkContext tokens before `position`, or of as many as there are.
TD_FN u64 context_at(const Token* tokens, i32 position) {
  const auto back = [=](i32 i) { return i <= position ? tokens[position - i] : kNoToken; };
  return (3 * hash_term(back(4), back(3)) + hash_term(back(2), back(1))) >> (64 - kContextBits);
}

TD_FN Noise marked_noise(u64 key, u64 context, u32 attempt = 0) {
  return {key, context, attempt, Purpose::watermark};
}

// One thread of a team changes it.
class Watermark {
 public:
  Watermark() = default;
  Watermark(u64 key, i32 delay) : key_(key), delay_(delay) {}

  // Makes room for a history of `capacity` tokens, in memory that starts zeroed.
  void place(Arena& arena, i32 capacity) {
    // With a fixed hash, a prompt could be made of contexts that collide. No result depends on it.
    static const u32 kSalt = std::random_device()() | 1;
    salt_ = kSalt;
    n_slots_ = capacity + capacity / 2 + 2;
    slots_ = arena.take<u64>(n_slots_);
  }

  // For a table that has moved to fresh memory.
  void forget() { covered_ = 0; }

  [[nodiscard]] TD_FN bool is_on() const { return n_slots_ > 0; }

  // Whether the next token is marked, after so many tokens of output.
  [[nodiscard]] TD_FN bool marks(i32 n_output) const { return is_new_ & (n_output >= delay_); }
  [[nodiscard]] TD_FN Noise noise(u32 attempt) const {
    return marked_noise(key_, context_, attempt);
  }

  // Makes the table hold the contexts of positions 0 to `length`. After a roll-back it reads
  // the tokens that were dropped, so they must not have been overwritten yet.
  TD_FN void follow(const Token* tokens, i32 length) {
    if (is_on()) update(tokens, length);
  }

 private:
  static constexpr i32 kPositionBits = 64 - kContextBits;
  static_assert(kMaxHistory + 1 < 1 << kPositionBits);

  // An entry is a context and one more than the first position that had it. A free slot is 0.
  TD_FN static u64 entry(u64 context, i32 position) {
    return context << kPositionBits | static_cast<u64>(position + 1);
  }

  // The context's entry, or the free slot for it.
  [[nodiscard]] TD_FN u64& slot_of(u64 context) const {
    const u64 mixed = context * (0x9E3779B97F4A7C15 * salt_) >> 32;
    for (auto slot = static_cast<i32>(mixed * static_cast<u64>(n_slots_) >> 32);;) {
      if (slots_[slot] == 0 || slots_[slot] >> kPositionBits == context) return slots_[slot];
      slot = slot + 1 < n_slots_ ? slot + 1 : 0;
    }
  }

  TD_OUTLINE void update(const Token* tokens, i32 length) {
    // Entries leave in the reverse of the order in which they came, so no search for one that stays
    // passes over a slot that is freed.
    while (covered_ > length) {
      const u64 context = context_at(tokens, --covered_);
      u64& slot = slot_of(context);
      if (slot == entry(context, covered_)) slot = 0;
    }
    for (; covered_ <= length; ++covered_) {
      context_ = context_at(tokens, covered_);
      u64& slot = slot_of(context_);
      is_new_ = slot == 0;
      if (is_new_) slot = entry(context_, covered_);
    }
  }

  u64 key_ = 0;
  u64 context_ = 0;  // of the next token
  u64* slots_ = nullptr;
  i32 n_slots_ = 0;
  i32 covered_ = 0;  // the table has seen the positions below this
  i32 delay_ = 0;
  u32 salt_ = 0;
  bool is_new_ = false;  // whether no earlier position had context_
};

}  // namespace tokendraw
