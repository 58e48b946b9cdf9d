#pragma once

#include <type_traits>

#include "numeric/portable.h"

namespace tokendraw {

#ifdef __CUDA_ARCH__

template <class Row, class Result>
struct Returned {
  Row row;
  Result result;
};

template <class Work, class Row>
TD_OUTLINE auto call_outlined(Work work, Row row) {
  if constexpr (std::is_void_v<decltype(work(row))>) {
    work(row);
    return Returned<Row, bool>{row, true};
  } else {
    const auto result = work(row);
    return Returned<Row, decltype(work(row))>{row, result};
  }
}

// The row goes in and out by value: through a reference, it would have to live in local memory.
template <class Row, class Work>
TD_FN auto outlined(Row& row, Work work) {
  const auto returned = call_outlined(work, row);
  row = returned.row;
  return static_cast<decltype(work(row))>(returned.result);
}

#else

// Runs work(row) out of line, which keeps rare routes from swelling the usual one.
template <class Row, class Work>
TD_OUTLINE auto outlined(Row& row, Work work) {
  return work(row);
}

#endif

}  // namespace tokendraw
