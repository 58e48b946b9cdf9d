#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "sequence/arena.h"

namespace tokendraw {

// Owns uninitialised host memory for an Arena.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size, std::size_t alignment = Arena::kAlignment)
      : data_(static_cast<std::byte*>(::operator new(size, std::align_val_t{alignment})),
              Free{std::align_val_t{alignment}}),
        size_(size) {}

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(std::byte* data) const { ::operator delete(data, alignment); }
  };

  std::unique_ptr<std::byte, Free> data_;
  std::size_t size_ = 0;
};

}  // namespace tokendraw
