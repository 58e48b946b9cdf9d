// Seeded choices that do not depend on the standard library's distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>
#include <random>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::test {

class Random {
 public:
  // A fuzzer's script makes the first choices, two bytes each.
  explicit Random(std::uint64_t seed, std::string_view script = {})
      : engine_(seed), script_(script) {}

  std::uint64_t bits() {
    if (script_.size() < 2) return engine_();
    const std::uint64_t choice = (script_[0] & 0xFF) << 8 | (script_[1] & 0xFF);
    script_.remove_prefix(2);
    return choice << 48 | choice;
  }

  int below(std::size_t count) { return static_cast<int>(bits() % count); }
  int between(int low, int high) { return low + below(high - low + 1); }
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  float real(double low, double high) { return static_cast<float>(low + (high - low) * unit()); }
  bool chance(double probability) { return unit() < probability; }

  // As likely to fall in one octave as in another.
  double log_uniform(double low, double high) { return low * std::pow(high / low, unit()); }

  double normal() {
    const double radius = std::sqrt(-2 * std::log1p(-unit()));
    return radius * std::cos(2 * std::numbers::pi * unit());
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

  std::vector<Token> tokens(int count, int n_vocab) {
    std::vector<Token> result(count);
    for (Token& token : result) token = below(n_vocab);
    return result;
  }

 private:
  std::mt19937_64 engine_;
  std::string_view script_;
};

}  // namespace tokendraw::test
