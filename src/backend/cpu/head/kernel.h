// A head's passes on the CPU, compiled for each vector target.
#pragma once

#include <span>
#include <string_view>

#include "head/query.h"

namespace tokendraw::cpu {

// The rows of a matrix that one pass takes at a time.
inline constexpr i32 kRowsInBlock = 4;

// How far ahead a pass fetches. Less leaves one core waiting for memory.
inline constexpr i32 kBytesAhead = 16384;

// The floats that a pass decodes a block of the matrix's rows into.
inline i64 decoding_room(const Matrix& matrix) {
  return matrix.decode != nullptr ? kRowsInBlock * padded_width(matrix.width) : 0;
}

// Sets outputs[s][id] to the product of the matrix's row `id` with states[s].
struct Products {
  const Matrix& matrix;
  std::span<const float* const> states;  // with zeros up to padded_width
  float* const* outputs;
  const Token* ids;  // the rows are ids[begin, end), or with no ids [begin, end) themselves
  i32 begin;
  i32 end;
  float* buffer;                   // with decoding_room
  const Finish* finish = nullptr;  // turns the products into logits
};

struct ScreenedRow {
  const Query* query;
  const std::uint8_t* tables;
  float* bounds;  // a token each, up to a whole group
};

struct HeadKernel {
  std::string_view name;
  void (*multiply)(const Products& products);
  Query (*make_query)(const Screen& screen, bool is_draft, const float* centred, const float* z,
                      std::uint8_t* tables);
  // Writes each row's upper bounds for the groups [begin, end).
  void (*bound)(const Screen& screen, const Finish& finish, std::span<const ScreenedRow> rows,
                i32 begin, i32 end);
};

// For each of kernels().
std::span<const HeadKernel> head_kernels();

}  // namespace tokendraw::cpu
