// Lays arrays out in one block of memory. The code that places them is run once without memory to
// learn the size and once with it, so an estimate cannot drift from the allocation.
#pragma once

#include <cstddef>

#include "numeric/portable.h"

namespace tokendraw {

class Arena {
 public:
  static constexpr std::size_t kAlignment = 64;

  // With no base it only measures. The base may be a device's address: it is never read.
  TD_FN explicit Arena(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  TD_FN T* take(i64 count) {
    T* array = base_ != nullptr && count > 0 ? reinterpret_cast<T*>(base_ + size_) : nullptr;
    size_ +=
        ceil_div(static_cast<std::size_t>(count) * sizeof(T), std::size_t{kAlignment}) * kAlignment;
    return array;
  }

  [[nodiscard]] TD_FN std::size_t size() const { return size_; }

 private:
  std::byte* base_;
  std::size_t size_ = 0;
};

}  // namespace tokendraw
