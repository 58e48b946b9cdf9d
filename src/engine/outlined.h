#pragma once

#include "numeric/portable.h"

namespace tokendraw {

// Runs work(row) out of line, which keeps rare routes from swelling the usual one. On a GPU the
// reference puts the row in local memory. Copies in registers would pile up along a chain of calls,
// and nvcc, which allots registers for the whole program, then spills in the usual route too.
template <class Row, class Work>
TD_OUTLINE auto outlined(Row& row, Work work) {
  return work(row);
}

}  // namespace tokendraw
