// The arithmetic that every back end shares, against published answers and double precision.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "numeric/noise.h"

namespace tokendraw {
namespace {

constexpr int kPoints = 200'003;

// The largest error(x) over evenly spread x in [low, high].
template <class Error>
double worst(double low, double high, Error error) {
  double most = 0;
  for (int i = 0; i <= kPoints; ++i) {
    const double here = std::abs(static_cast<double>(error(low + (high - low) * i / kPoints)));
    most = here <= most ? most : std::isnan(here) ? HUGE_VAL : here;
  }
  return most;
}

std::array<u32, 4> words_of(Block128 block) { return {block.a, block.b, block.c, block.d}; }

// The known answers that Random123 publishes for philox4x32 with 10 rounds.
TEST(Numeric, PhiloxGivesItsPublishedAnswers) {
  using Words = std::array<u32, 4>;
  EXPECT_EQ(words_of(philox({0, 0, 0, 0}, 0)),
            (Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(words_of(philox({~0U, ~0U, ~0U, ~0U}, ~u64{0})),
            (Words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}));
  EXPECT_EQ(words_of(philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822)),
            (Words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
}

TEST(Numeric, Exp2IsWithinItsStatedError) {
  const auto in_f32 = [](float t) { return exp2_f32(t) / std::exp2(double{t}) - 1; };
  EXPECT_LT(worst(-2, 0, in_f32), 1.1e-7);
  EXPECT_LT(worst(kLeastExponent, 0, in_f32), 1.1e-7);
  EXPECT_EQ(exp2_f32(0), 1);
  EXPECT_EQ(exp2_f32(-kInfinity), exp2_f32(kLeastExponent));
  EXPECT_LT(worst(-1000, 1000, [](double t) { return exp2_f64(t) / std::exp2(t) - 1; }), 1e-15);
}

TEST(Numeric, Log2IsWithinItsStatedError) {
  const auto error = [](double x) { return x == 1 ? log2_f64(x) : log2_f64(x) / std::log2(x) - 1; };
  EXPECT_LT(worst(0.5, 2, error), 1e-15);
  EXPECT_LT(worst(-1000, 1000, [&](double t) { return error(std::exp2(t)); }), 1e-15);
}

// Small values decide the far tail, so the error is relative down to the least of them.
TEST(Numeric, TheNoiseIsMinusTheLogOfItsUniform) {
  const auto error = [](u64 bits) {
    const auto high = static_cast<u32>(bits >> 31 << 1);
    const double exact = bits >> 61 == 0 ? -std::log1p(-(bits + 0.5) * 0x1p-62)
                                         : -std::log(((u64{1} << 62) - bits - 0.5) * 0x1p-62);
    return exponential(high, static_cast<u32>(bits << 1)) / exact - 1;
  };
  const auto power = [](double t) { return static_cast<u64>(std::exp2(t)); };
  EXPECT_LT(worst(-1, 61, [&](double t) { return error(power(t)); }), 4e-7);
  EXPECT_LT(worst(0, 61, [&](double t) { return error((u64{1} << 62) - power(t)); }), 4e-7);
}

// The shortcuts' proofs rest on these.
TEST(Numeric, TheRoughFunctionsKeepTheirBounds) {
  const double middle = (1 + kRoughExp2Spread) / 2 - 5e-5;
  EXPECT_LT(
      worst(kLeastExponent, 0, [&](float t) { return rough_exp2(t) / std::exp2(t) - middle; }),
      (kRoughExp2Spread - 1) / 2 - 2e-6);
  const auto off_centre = [](double t) {
    const auto x = static_cast<float>(std::exp2(t));
    return std::log2(double{x}) - rough_log2(x) - (kRoughLog2Error - 1e-5) / 2;
  };
  EXPECT_LE(worst(-100, 100, off_centre), (kRoughLog2Error + 1e-5) / 2);
}

}  // namespace
}  // namespace tokendraw
