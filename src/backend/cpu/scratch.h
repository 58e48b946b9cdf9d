#pragma once

#include "backend/cpu/targets.h"
// It needs the targets to have been chosen.
#include <hwy/contrib/sort/vqsort.h>

#include "engine/source.h"
#include "sequence/buffer.h"

namespace tokendraw::cpu {

// The tokens that a pass handles at a time.
inline constexpr i32 kBatch = 1024;

// The arrays that one thread works in.
struct Arrays {
  Source source;
  Key* list = nullptr;
  u32 counter = 0;
  u32* spare = nullptr;
  u32* mask = nullptr;     // for one of the caller's that is short
  i32* touched = nullptr;  // the groups with edited bits, so that clearing them is as sparse
  i32* open = nullptr;     // the groups of the current pass

  void place(Arena& arena, i32 n_vocab) {
    // Vector code may read and write a little past the last group.
    const i32 groups = ceil_div(n_vocab, kGroupSize);
    const i32 padded = groups + kGroupSize;
    source.maxima = arena.take<float>(padded);
    source.gumbel_bounds = arena.take<float>(padded);
    source.edited = arena.take<u64>(groups);
    source.overlay = arena.take<float>(i64{groups} * kGroupSize);
    list = arena.take<Key>(kListCapacity);

    spare = arena.take<u32>(spare_words(n_vocab));
    mask = arena.take<u32>(ceil_div(n_vocab, 32));
    touched = arena.take<i32>(groups + 1);
    open = arena.take<i32>(padded);
  }
};

// One thread's memory.
struct Scratch : Arrays {
  Buffer memory;
  hwy::Sorter sorter;
  i32 n_touched = 0;

  static std::size_t bytes_for(i32 n_vocab) {
    Arena measure;
    Arrays().place(measure, n_vocab);
    return measure.size();
  }

  explicit Scratch(i32 n_vocab) : memory(bytes_for(n_vocab)) {
    Arena arena(memory.data());
    place(arena, n_vocab);
    // The overlay and the spare words stay untouched, and cost no pages until a stage needs them.
    std::fill(memory.data(), reinterpret_cast<std::byte*>(source.overlay), std::byte{0});
  }
};

}  // namespace tokendraw::cpu
