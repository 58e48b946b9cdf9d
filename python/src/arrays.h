// DLPack arrays as checked rows. Nothing here copies, and every message names the argument.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <span>

#include "tokendraw/types.h"

namespace tokendraw::python {

namespace nb = nanobind;

// Any type, shape and device; None gives one that is not valid.
using Input = nb::ndarray<nb::ro>;
// What the package itself has made, so that its layout is known.
template <class Element>
using Dense = nb::ndarray<Element, nb::c_contig>;
using HostTokens = nb::ndarray<const Token, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

enum class Memory : std::uint8_t { host, cuda };

struct Rows {
  const void* data = nullptr;
  std::int32_t count = 0;
  std::size_t width = 0;
  std::int64_t stride = 0;  // in elements
};

// A 1-D array is one row.
Rows rows_of(const char* name, const Input& array, Memory memory);
DType logits_type(const Input& logits, const char* name = "logits");
// Checks for `count` rows of 32-bit words. No masks give no data.
Rows mask_rows(const Input& masks, std::int32_t count, Memory memory);

inline void* stream_of(std::uintptr_t handle) {
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

inline std::span<const Token> span_of(const HostTokens& tokens) {
  return {tokens.data(), tokens.size()};
}

}  // namespace tokendraw::python
