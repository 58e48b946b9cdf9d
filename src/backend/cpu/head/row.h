// One hidden state on its way through a head.
#pragma once

#include <algorithm>

#include "backend/cpu/head/kernel.h"
#include "sequence/buffer.h"

namespace tokendraw::cpu {

// Memory for the arrays that place(arena) takes, which then point into it.
template <class Place>
Buffer buffer_for(Place place) {
  Arena measure;
  place(measure);
  Buffer memory(measure.size());
  Arena arena(memory.data());
  place(arena);
  return memory;
}

struct HeadRow {
  float* state = nullptr;    // with zeros up to padded_width
  float* centred = nullptr;  // likewise
  float* z = nullptr;
  std::uint8_t* tables = nullptr;
  float* logits = nullptr;  // exact where `exact` says so, and otherwise upper bounds
  u64* exact = nullptr;     // a word for each group
  Query query;

  // It has room for any screen of the layer.
  void place(Arena& arena, i32 n_vocab, i32 width) {
    const ScreenShape shape{n_vocab, width, width};
    state = arena.take<float>(padded_width(width));
    centred = arena.take<float>(padded_width(width));
    z = arena.take<float>(width + 1);
    tables = arena.take<std::uint8_t>(table_bytes(shape));
    logits = arena.take<float>(i64{shape.n_groups()} * kGroupSize);
    exact = arena.take<u64>(shape.n_groups());
  }

  void load(const void* hidden, DType type, i32 width) const {
    for (i32 i = 0; i < padded_width(width); ++i)
      state[i] = i < width ? element(hidden, type, i) : 0;
  }

  // Makes the query for the state.
  ScreenedRow ask(const HeadKernel& kernel, const Screen& screen, bool is_draft) {
    for (i32 i = 0; i < padded_width(screen.width); ++i)
      centred[i] = i < screen.width ? state[i] - screen.centre[i] : 0;
    kernel.multiply(
        {screen.transform_matrix(), {&centred, 1}, &z, nullptr, 0, screen.n_coordinates()});
    query = kernel.make_query(screen, is_draft, centred, z, tables);
    return {&query, tables, logits};
  }
};

}  // namespace tokendraw::cpu
