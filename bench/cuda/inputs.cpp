#include "inputs.h"

#include <bit>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

namespace tokendraw::bench {
namespace {

std::ifstream open(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(path.string() + ": cannot be opened");
  return file;
}

std::vector<float> synthetic_rows(bool peaked, std::int32_t n_vocab) {
  constexpr int kHead = 2000;
  std::mt19937 generator(1);
  std::normal_distribution<float> bulk(0, peaked ? 2 : 1);
  std::vector<float> values(std::size_t{SourceRows::kCount} * n_vocab);
  for (float& value : values) value = bulk(generator);
  for (std::size_t row = 0; peaked && row < SourceRows::kCount; ++row) {
    for (int rank = kHead; rank >= 1; --rank) {
      values[row * n_vocab + generator() % n_vocab] =
          20 - 1.7F * std::log(static_cast<float>(rank));
    }
  }
  return values;
}

std::uint16_t round_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

}  // namespace

const void* SourceRows::data() const {
  return type == DType::f32 ? static_cast<const void*>(values.data()) : bf16.data();
}

Inputs::Inputs(const std::filesystem::path& logits, const std::filesystem::path& history)
    : history_(nlohmann::json::parse(open(history)).at("prompt").get<std::vector<Token>>()) {
  constexpr int kPreambleBytes = 10;
  std::ifstream file = open(logits);
  std::string header;
  std::getline(file.ignore(kPreambleBytes), header);
  std::size_t count = 0;
  if (std::sscanf(header.c_str(),  // NOLINT(bugprone-unchecked-string-to-number-conversion)
                  "{'descr': '<f4', 'fortran_order': False, 'shape': (%zu, %zu)", &count,
                  &real_width_) != 2 ||
      count * real_width_ == 0) {
    throw Error(logits.string() + ": not a 2-D f32 array in C order");
  }
  real_.resize(std::min<std::size_t>(count, SourceRows::kCount) * real_width_);
  if (!file.read(reinterpret_cast<char*>(real_.data()), real_.size() * sizeof(float))) {
    throw Error(logits.string() + ": ends early");
  }
}

std::vector<float> Inputs::real_rows(std::int32_t n_vocab) const {
  std::vector<float> values;
  for (std::size_t row = 0; row < SourceRows::kCount; ++row) {
    const float* source = &real_[row * real_width_ % real_.size()];
    for (std::size_t done = 0; std::cmp_less(done, n_vocab); done += real_width_) {
      values.insert(values.end(), source, source + std::min(real_width_, n_vocab - done));
    }
  }
  return values;
}

const SourceRows& Inputs::rows(const std::string& shape, std::int32_t n_vocab, DType type) {
  SourceRows& rows = made_[{shape, n_vocab, type}];
  if (!rows.values.empty()) return rows;
  rows = {n_vocab, type,
          shape == "real" ? real_rows(n_vocab) : synthetic_rows(shape == "peaked", n_vocab)};
  if (type == DType::bf16) {
    for (float& value : rows.values) {
      rows.bf16.push_back(round_to_bf16(value));
      value = std::bit_cast<float>(std::uint32_t{rows.bf16.back()} << 16);
    }
  }
  return rows;
}

std::vector<Token> Inputs::history(std::size_t size, std::int32_t n_vocab) const {
  if (history_.size() < size) throw Error("the history needs " + std::to_string(size) + " tokens");
  std::vector<Token> tokens(history_.begin(), history_.begin() + size);
  for (Token& token : tokens) token %= n_vocab;
  return tokens;
}

}  // namespace tokendraw::bench
