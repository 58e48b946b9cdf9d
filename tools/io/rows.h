#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <new>

#include "tokendraw/sampler.h"

namespace tokendraw::tools {

// Rows of logits, back to back in one buffer that is aligned as an engine's would be.
class Rows {
 public:
  // The contents start undefined.
  Rows(std::size_t count, std::size_t width, DType type = DType::f32)
      : count_(count),
        width_(width),
        type_(type),
        bytes_(hwy::AllocateAligned<std::uint8_t>(count * width * size_of(type))),
        first_(bytes_.get()) {
    if (!bytes_) throw std::bad_alloc();
  }
  // Rows in an engine's own buffer, which must outlive them.
  Rows(float* first, std::size_t count, std::size_t width)
      : count_(count),
        width_(width),
        type_(DType::f32),
        first_(reinterpret_cast<std::uint8_t*>(first)) {}

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] DType type() const { return type_; }

  template <class Element>
  [[nodiscard]] Element* data(std::size_t row = 0) const {
    return reinterpret_cast<Element*>(first_ + row * width_ * size_of(type_));
  }
  Logits operator[](std::size_t row) const { return {data<std::uint8_t>(row), width_, type_}; }

  [[nodiscard]] Rows to_f32() const;
  // Rounds f32 rows to the nearest f16 or bf16.
  [[nodiscard]] Rows narrowed(DType type) const;

 private:
  std::size_t count_;
  std::size_t width_;
  DType type_;
  hwy::AlignedFreeUniquePtr<std::uint8_t[]> bytes_;
  std::uint8_t* first_;
};

}  // namespace tokendraw::tools
