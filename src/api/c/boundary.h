// The checks on what C callers pass, and the one guard that keeps exceptions from reaching them.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "api/c/handles.h"

namespace tokendraw::capi {

// Records the exception in flight as this thread's last error.
tokendraw_result report_exception(const char* function) noexcept;

template <class Body>
tokendraw_result guard(const char* function, const Body& body) noexcept {
  try {
    body();
    return TOKENDRAW_OK;
  } catch (...) {
    return report_exception(function);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error(std::string(name) + " is NULL");
  return *pointer;
}

// Gives *out a new handle around make()'s value, or NULL.
template <class Handle, class Make>
tokendraw_result create(const char* function, Handle** out, const Make& make) noexcept {
  return guard(function, [&] {
    required(out, "out") = nullptr;
    *out = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): guard catches it
  });
}

template <class T>
std::span<T> array(T* data, std::size_t size, const char* name) {
  return size == 0 ? std::span<T>() : std::span<T>(&required(data, name), size);
}

inline std::vector<Token> copy_of(tokendraw_tokens tokens, const char* name) {
  const auto items = array(tokens.data, tokens.size, name);
  return {items.begin(), items.end()};
}

std::vector<std::string> copy_of(const tokendraw_text* texts, std::size_t count, const char* name);

template <class Enum>
Enum enumerator(std::int32_t value, Enum last, const char* name) {
  if (value < 0 || value > static_cast<std::int32_t>(last)) {
    throw Error(std::string(name) + ": " + std::to_string(value) + " is not one of its values");
  }
  return static_cast<Enum>(value);
}

// The caller's struct, as this version declares it. One from an older header is shorter, and the
// fields that it lacks keep their values in `whole`. One from a newer header may be longer, so long
// as it sets no newer field.
template <class Struct>
Struct sized(const Struct* pointer, const char* name, Struct whole = {}) {
  constexpr std::size_t kLargest = 4096;
  const auto* bytes = reinterpret_cast<const char*>(&required(pointer, name));
  std::size_t size = 0;
  std::memcpy(&size, bytes, sizeof size);
  if (size <= sizeof size || size > kLargest || size % sizeof(std::int32_t) != 0) {
    throw Error(std::string(name) + ": struct_size is " + std::to_string(size) + ", not " +
                std::to_string(sizeof(Struct)));
  }
  const std::size_t shared = std::min(size, sizeof(Struct));
  if (std::any_of(bytes + shared, bytes + size, [](char byte) { return byte != 0; })) {
    throw Error(std::string(name) + " sets a field that this version of tokendraw lacks");
  }
  std::memcpy(&whole, bytes, shared);
  return whole;
}

// Writes as much of a struct from `sized` as the caller has room for.
template <class Struct>
void write_back(const Struct& whole, Struct* pointer) {
  std::memcpy(pointer, &whole, std::min(whole.struct_size, sizeof(Struct)));
}

}  // namespace tokendraw::capi
