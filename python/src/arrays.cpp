#include "arrays.h"

#include <limits>
#include <string>
#include <utility>

namespace tokendraw::python {
namespace {

bool is(nb::dlpack::dtype type, nb::dlpack::dtype_code code, int bits) {
  return type.code == static_cast<std::uint8_t>(code) && type.bits == bits && type.lanes == 1;
}

std::string shape_of(const Input& array) {
  std::string text;
  for (std::size_t i = 0; i < array.ndim(); ++i) {
    text += (i > 0 ? ", " : "") + std::to_string(array.shape(i));
  }
  return "(" + text + ")";
}

}  // namespace

Rows rows_of(const char* name, const Input& array, Memory memory) {
  const auto refuse = [&](const std::string& reason) { throw Error(name + (": " + reason)); };
  const int device = array.device_type();
  if (memory == Memory::cuda && device != nb::device::cuda::value) refuse("not in CUDA memory");
  if (memory == Memory::host && device != nb::device::cpu::value &&
      device != nb::device::cuda_host::value) {
    refuse("not in host memory");
  }
  if (array.ndim() != 1 && array.ndim() != 2) {
    refuse("the shape " + shape_of(array) + " is neither a row nor a batch of rows");
  }
  const std::size_t last = array.ndim() - 1;
  const std::size_t count = last == 0 ? 1 : array.shape(0);
  if (count > std::numeric_limits<std::int32_t>::max()) refuse("too many rows");
  if (count > 0 && array.shape(last) > 1 && array.stride(last) != 1) {
    refuse("the elements of a row are not next to each other");
  }
  if (count > 1 && std::cmp_less(array.stride(0), array.shape(last)))
    refuse("its rows overlap or run backwards");
  return {array.data(), static_cast<std::int32_t>(count), array.shape(last),
          count > 1 ? array.stride(0) : static_cast<std::int64_t>(array.shape(last))};
}

DType logits_type(const Input& logits, const char* name) {
  using enum nb::dlpack::dtype_code;
  if (is(logits.dtype(), Float, 32)) return DType::f32;
  if (is(logits.dtype(), Float, 16)) return DType::f16;
  if (is(logits.dtype(), Bfloat, 16)) return DType::bf16;
  throw nb::type_error(
      (name + std::string(": the type must be float32, float16 or bfloat16")).c_str());
}

Rows mask_rows(const Input& masks, std::int32_t count, Memory memory) {
  using enum nb::dlpack::dtype_code;
  if (!masks.is_valid()) return {};
  if (!is(masks.dtype(), Int, 32) && !is(masks.dtype(), UInt, 32)) {
    throw nb::type_error(
        "mask: the type must be bool, or int32 or uint32 with a bit for each token");
  }
  const Rows rows = rows_of("mask", masks, memory);
  if (rows.count != count || rows.width == 0) {
    throw Error("mask: the shape is " + shape_of(masks) + ", and these logits need " +
                std::to_string(count) + " rows of words");
  }
  return rows;
}

}  // namespace tokendraw::python
