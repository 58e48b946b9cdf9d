#pragma once

#include "numeric/portable.h"

namespace tokendraw {

template <class Work, class Row>
TD_OUTLINE auto call_outlined(Work work, Row& row) {
  return work(row);
}

// Runs work(row) out of line, which keeps rare routes from swelling the usual one. On a device the
// work gets a copy, so that the row itself can stay in registers.
template <class Row, class Work>
TD_FN auto outlined(Row& row, Work work) {
#ifdef __CUDA_ARCH__
  struct Loan {
    Row& owner;
    Row copy;
    TD_FN ~Loan() { owner = copy; }
  } loan{row, row};
  return call_outlined(work, loan.copy);
#else
  return call_outlined(work, row);
#endif
}

}  // namespace tokendraw
