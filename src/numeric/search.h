#pragma once

#include "numeric/portable.h"

namespace tokendraw {

// How many of the sorted values are below `wanted`: std::lower_bound, which a device lacks.
TD_FN i32 count_below(const i32* sorted, i32 size, i32 wanted) {
  i32 low = 0;
  for (i32 high = size; low < high;) {
    const i32 middle = (low + high) / 2;
    if (sorted[middle] < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Its index among the sorted values, or -1.
TD_FN i32 index_of(const i32* sorted, i32 size, i32 wanted) {
  const i32 index = count_below(sorted, size, wanted);
  return index < size && sorted[index] == wanted ? index : -1;
}

}  // namespace tokendraw
