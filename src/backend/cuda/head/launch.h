// What the host hands to a head's kernels. They run before an ordinary step, and leave it a row
// that gives the dense result:
//
//   transform, query, bounds; search, exact logits; search, exact logits; step
//
// The first search wants the best few tokens, and the second all that the step could need.
#pragma once

#include "backend/cuda/block/launch.h"
#include "engine/screen/search.h"
#include "head/query.h"

namespace tokendraw::cuda {

// One row's part of a head's scratch.
struct HeadRow {
  struct Work {
    Query query;
    Search search;  // with no `wanted`, it wants the whole row
  };

  float* logits;
  Work* work;
  u64* exact;
  Token* wanted;
  float* centred;
  float* z;
  std::uint8_t* tables;

  TD_FN HeadRow(Arena& arena, i32 n_vocab, i32 width)
      : logits(arena.take<float>(i64{ceil_div(n_vocab, i32{kGroupSize})} * kGroupSize)),
        work(arena.take<Work>(1)),
        exact(arena.take<u64>(ceil_div(n_vocab, i32{kGroupSize}))),
        wanted(arena.take<Token>(n_vocab)),
        centred(arena.take<float>(width)),
        z(arena.take<float>(width + 1)),
        tables(arena.take<std::uint8_t>(table_bytes({n_vocab, width, width}))) {}
};

// The rows of one launch.
struct HeadRows {
  StepLaunch of;  // its logits are the hidden states
  i32 count = 0;
  Matrix weights;
  Finish finish;
  Screen screen;
  bool is_draft = false;
  std::byte* scratch = nullptr;
  i64 row_bytes = 0;

  [[nodiscard]] TD_FN RowJob job(i32 row) const { return of.job(of.first_row + row); }

  [[nodiscard]] TD_FN HeadRow at(i32 row) const {
    // A launch that only writes whole rows has no scratch.
    Arena arena(scratch != nullptr ? scratch + row * row_bytes : nullptr);
    return {arena, weights.n_rows, weights.width};
  }

  // Element i of a job's hidden state.
  [[nodiscard]] TD_FN float state(const RowJob& job, i32 i) const {
    return element(of.logits + job.row * of.row_bytes, of.type, i);
  }
};

// In the launches that have several blocks for each row, the row changes fastest. So blocks that
// run together read the same weights.

struct ProductLaunch {
  enum class Kind : std::uint8_t { transform, wanted_logits, all_logits };

  HeadRows rows;
  Kind kind = Kind::all_logits;
  i32 n_slices = 1;
  float* out = nullptr;  // for all_logits
};

struct QueryLaunch {
  HeadRows rows;
  RowJob* jobs = nullptr;  // receives the step's, whose rows are those of the head's scratch
};

struct BoundLaunch {
  HeadRows rows;
  i32 n_slices = 1;
};

struct SearchLaunch {
  HeadRows rows;
  StepLaunch step;  // on the head's rows, with one block for each
  bool is_last = false;
};

}  // namespace tokendraw::cuda
