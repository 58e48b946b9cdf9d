// Chooses the coordinates in which a screen is small and its bound is tight.
#pragma once

#include <span>
#include <vector>

#include "head/screen.h"

namespace tokendraw::cpu {

// Square matrices, a row for each coordinate. A centred hidden state v has the coordinates
// `forward` v, and a centred row of weights u has `backward` u. They are each other's inverse
// transpose, as far as `backward` can be rounded, so the coordinates keep the product u . v.
struct Transform {
  std::vector<u16> forward;  // bf16
  std::vector<float> backward;
};

class Basis {
 public:
  // From centred hidden states and a sample of centred rows, each one after another.
  Basis(i32 width, std::span<const float> states, std::span<const float> rows);

  // Rotates at random the `n_coded` coordinates that follow the leading ones. It is empty where the
  // numbers are too extreme to invert.
  [[nodiscard]] Transform transform(i32 n_coded) const;

 private:
  i32 width_;
  // Both kinds of vector vary alike in these coordinates, and most in the first. Empty on failure.
  std::vector<float> forward_;
};

// The nearest bf16 of a finite number.
inline u16 to_bf16(float value) { return static_cast<u16>((bits_as<u32>(value) + 0x8000) >> 16); }

}  // namespace tokendraw::cpu
