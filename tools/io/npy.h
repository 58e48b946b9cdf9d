// Logits in NumPy's .npy files.
#pragma once

#include <span>
#include <string>

#include "io/file.h"
#include "io/rows.h"

namespace tokendraw::tools {

// A 1-D array is one row. f64 is rounded to f32; f16 stays as it is. Only rows that are
// `padded` may be wider than the largest vocabulary.
Rows read_npy(const std::string& path, bool padded = false);

// The file is whole after every row, so an interrupted run or a full disk leaves what it had.
class NpyWriter {
 public:
  NpyWriter(const std::string& path, std::size_t width);
  void append(std::span<const float> row);

 private:
  File file_;
  std::size_t rows_ = 0;
};

}  // namespace tokendraw::tools
