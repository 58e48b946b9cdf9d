// Seeded choices that do not depend on the standard library's distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>
#include <random>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  int below(std::size_t count) { return static_cast<int>(engine_() % count); }
  int between(int low, int high) { return low + below(high - low + 1); }
  double unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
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
};

}  // namespace tokendraw::test
