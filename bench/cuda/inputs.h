// The rows and the history that cases run on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "tokendraw/sampler.h"

namespace tokendraw::bench {

// Distinct rows, back to back. A batch repeats them.
struct SourceRows {
  static constexpr int kCount = 16;

  std::int32_t n_vocab;
  DType type;
  std::vector<float> values;  // the logits, after rounding to `type`
  std::vector<std::uint16_t> bf16;

  [[nodiscard]] std::size_t row_bytes() const { return n_vocab * size_of(type); }
  [[nodiscard]] const void* data() const;
  [[nodiscard]] std::span<const float> operator[](int row) const {
    return std::span(values).subspan(std::size_t{1} * (row % kCount) * n_vocab, n_vocab);
  }
};

class Inputs {
 public:
  // `logits` holds a 2-D f32 array; `history` holds {"prompt": [ids]}.
  Inputs(const std::filesystem::path& logits, const std::filesystem::path& history);

  // "real" rows are tiled or cut to size. "flat" ones are normal, and "peaked" ones have a
  // power-law head as well.
  const SourceRows& rows(const std::string& shape, std::int32_t n_vocab, DType type);
  [[nodiscard]] std::vector<Token> history(std::size_t size, std::int32_t n_vocab) const;

 private:
  [[nodiscard]] std::vector<float> real_rows(std::int32_t n_vocab) const;

  std::size_t real_width_ = 0;
  std::vector<float> real_;
  std::vector<Token> history_;
  std::map<std::tuple<std::string, std::int32_t, DType>, SourceRows> made_;
};

}  // namespace tokendraw::bench
