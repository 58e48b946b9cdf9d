// Exact products, in the order that head/layer.h fixes.
#if defined(TOKENDRAW_CPU_HEAD_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_HEAD_PRODUCTS_INL_H
#undef TOKENDRAW_CPU_HEAD_PRODUCTS_INL_H
#else
#define TOKENDRAW_CPU_HEAD_PRODUCTS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "backend/cpu/head/kernel.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The rows of one block, and those of a later one, which are fetched meanwhile.
struct Block {
  const std::byte* rows[kRowsInBlock];
  const std::byte* ahead[kRowsInBlock];
  Token ids[kRowsInBlock];
};

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

inline constexpr i32 kMostStates = 1;

template <DType kType, i32 kStates>
void multiply_block(const Block& block, i32 width, const float* const* states,
                    float* const* outputs) {
  for (i32 r = 0; r < kRowsInBlock; ++r) {
    float sums[kPartialSums] = {};
    for (i32 first = 0; first < width; first += kPartialSums) {
      for (i32 j = 0; j < lesser(kPartialSums, width - first); ++j)
        sums[j] += element(block.rows[r], kType, first + j) * states[0][first + j];
    }
    for (i32 half = kPartialSums / 2; half > 0; half /= 2) {
      for (i32 j = 0; j < half; ++j) sums[j] += sums[j + half];
    }
    outputs[0][block.ids[r]] = sums[0];
  }
}

#else

using Sums = hn::ScalableTag<float>;
inline constexpr i32 kSumLanes = static_cast<i32>(hn::MaxLanes(Sums()));
inline constexpr i32 kVectors = kPartialSums / kSumLanes;
// As many as leave the partial sums in registers.
inline constexpr i32 kMostStates = kVectors == 1 ? 4 : 1;

template <DType kType>
HWY_INLINE hn::Vec<Sums> load_weights(const std::byte* row, i32 index) {
  const Sums d;
  const auto* halves = reinterpret_cast<const u16*>(row) + index;
  if constexpr (kType == DType::f32) {
    return hn::LoadU(d, reinterpret_cast<const float*>(row) + index);
  } else if constexpr (kType == DType::bf16) {
    const auto bits = hn::LoadU(hn::Rebind<u16, Sums>(), halves);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Sums>(), bits)));
  } else {
#if HWY_ARCH_X86
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::float16_t, Sums>(),
                                      reinterpret_cast<const hwy::float16_t*>(halves)));
#else
    // Highway's software conversion would turn infinity into a number.
    return hn::Vec<Sums>(vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves))));
#endif
  }
}

template <class D>
HWY_INLINE float folded(D d, hn::Vec<D> sums) {
  if constexpr (hn::MaxLanes(D()) > 4) {
    const hn::Half<D> half;
    return folded(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
  } else {
    float four[4];
    hn::StoreU(sums, d, four);
    return (four[0] + four[2]) + (four[1] + four[3]);
  }
}

template <DType kType, i32 kStates>
HWY_NOINLINE void multiply_block(const Block& block, i32 width, const float* const* states,
                                 float* const* outputs) {
  constexpr auto kSize = static_cast<i32>(size_of(kType));
  const Sums d;
  hn::Vec<Sums> sums[kRowsInBlock][kStates][kVectors];
  TD_UNROLL
  for (i32 i = 0; i < kRowsInBlock * kStates * kVectors; ++i)
    sums[i / kVectors / kStates][i / kVectors % kStates][i % kVectors] = hn::Zero(d);
  const auto add = [&](const std::byte* const* rows, i32 in_row, i32 in_state) HWY_ATTR
      __attribute__((always_inline)) {
        TD_UNROLL
        for (i32 i = 0; i < kVectors * kRowsInBlock; ++i) {
          const i32 v = i / kRowsInBlock;
          const i32 r = i % kRowsInBlock;
          const auto weights = load_weights<kType>(rows[r], in_row + v * kSumLanes);
          TD_UNROLL
          for (i32 s = 0; s < kStates; ++s) {
            const auto state = hn::LoadU(d, states[s] + in_state + v * kSumLanes);
            sums[r][s][v] = hn::Add(sums[r][s][v], hn::Mul(weights, state));
          }
        }
      };
  i32 first = 0;
  // Memory is quicker where one row is fetched after another, rather than all side by side.
  for (const std::byte* ahead : block.ahead) {
    const std::byte* end = ahead + width * kSize;
    for (; ahead < end && first + kPartialSums <= width; first += kPartialSums) {
      TD_UNROLL
      for (i32 line = 0; line < kSize; ++line, ahead += 64) __builtin_prefetch(ahead);
      add(block.rows, first, first);
    }
  }
  if (first < width) {
    // A sum starts at +0 and so is never -0. Adding zeros therefore changes no bit.
    std::byte tails[kRowsInBlock][kPartialSums * kSize] = {};
    const std::byte* rows[kRowsInBlock];
    for (i32 r = 0; r < kRowsInBlock; ++r) {
      std::copy_n(block.rows[r] + first * kSize, (width - first) * kSize, tails[r]);
      rows[r] = tails[r];
    }
    add(rows, 0, first);
  }
  TD_UNROLL
  for (i32 i = 0; i < kRowsInBlock * kStates; ++i) {
    auto& own = sums[i / kStates][i % kStates];
    TD_UNROLL
    for (i32 half = kVectors / 2; half > 0; half /= 2) {
      TD_UNROLL
      for (i32 v = 0; v < half; ++v) own[v] = hn::Add(own[v], own[v + half]);
    }
    outputs[i % kStates][block.ids[i / kStates]] = folded(d, own[0]);
  }
}

#endif

template <DType kType>
void multiply_all(const Products& job) {
  const Matrix& matrix = job.matrix;
  const i64 row_size = matrix.row_size();
  const auto distance = static_cast<i32>(greater<i64>(kBytesAhead / row_size, kRowsInBlock));
  const auto id_at = [&](i32 i) {
    return job.ids != nullptr ? job.ids[lesser(i, job.end - 1)] : lesser(i, job.end - 1);
  };
  for (i32 first = job.begin; first < job.end; first += kRowsInBlock) {
    Block block;
    for (i32 r = 0; r < kRowsInBlock; ++r) {
      block.ids[r] = id_at(first + r);
      block.rows[r] = static_cast<const std::byte*>(matrix.row(block.ids[r]));
      block.ahead[r] = static_cast<const std::byte*>(matrix.row(id_at(first + r + distance)));
      if (matrix.decode == nullptr) continue;
      for (i64 at = 0; at < row_size; at += 64) __builtin_prefetch(block.ahead[r] + at);
      float* decoded = job.buffer + r * padded_width(matrix.width);
      matrix.decode(block.rows[r], decoded, matrix.width);
      block.ahead[r] = block.rows[r] = reinterpret_cast<const std::byte*>(decoded);
    }
    i64 s = 0;
    for (; s + kMostStates <= std::ssize(job.states); s += kMostStates)
      multiply_block<kType, kMostStates>(block, matrix.width, &job.states[s], job.outputs + s);
    for (; s < std::ssize(job.states); ++s)
      multiply_block<kType, 1>(block, matrix.width, &job.states[s], job.outputs + s);
  }
}

inline void multiply(const Products& job) {
  if (job.matrix.decode != nullptr || job.matrix.type == DType::f32) {
    multiply_all<DType::f32>(job);
  } else if (job.matrix.type == DType::f16) {
    multiply_all<DType::f16>(job);
  } else {
    multiply_all<DType::bf16>(job);
  }
  if (job.finish == nullptr) return;
  const Finish finish = *job.finish;
  const i32 end = job.end;
  for (float* row : std::span(job.outputs, job.states.size())) {
    if (job.ids == nullptr) {
      for (Token id = job.begin; id < end; ++id) row[id] = finish.logit(row[id], id);
    } else {
      for (const Token id : std::span(job.ids + job.begin, job.ids + end))
        row[id] = finish.logit(row[id], id);
    }
  }
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
