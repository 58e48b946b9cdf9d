// The header of NumPy's .npy format, versions 1.0 to 3.0.
#pragma once

#include <cstddef>
#include <string>

#include "io/file.h"

namespace tokendraw::tools {

struct NpyHeader {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t element_size = 0;  // 2, 4 or 8, of a float
  bool swap_bytes = false;
  bool fortran_order = false;
};

// Leaves the file at its data. Refuses all but 1-D and 2-D arrays of floats.
NpyHeader read_npy_header(File& file);

// For f32 rows. Its length is the same for every shape, so it can be written over.
std::string npy_header(std::size_t rows, std::size_t columns);

}  // namespace tokendraw::tools
