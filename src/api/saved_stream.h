// The values of a saved sequence as bytes. docs/api.md gives the format.
#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "tokendraw/settings.h"

namespace tokendraw {

static_assert(std::endian::native == std::endian::little);

// A number, or a struct of them with no padding.
template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !requires(T value) { value.has_value(); } &&
                !std::ranges::range<T>;

class ByteWriter {
 public:
  template <class... Values>
  void write(const Values&... values) {
    (write_one(values), ...);
  }

  std::vector<std::byte> bytes;

 private:
  template <Plain T>
  void write_one(const T& value) {
    const auto raw = std::as_bytes(std::span(&value, 1));
    bytes.insert(bytes.end(), raw.begin(), raw.end());
  }

  void write_one(const SequenceBias& entry) { write(entry.tokens, entry.bias); }
  void write_one(const Overrides& overrides) { write(overrides.json); }

  void write_one(const std::string& text) {
    write(static_cast<std::uint32_t>(text.size()));
    const auto raw = std::as_bytes(std::span(text));
    bytes.insert(bytes.end(), raw.begin(), raw.end());
  }

  template <class T>
  void write_one(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  template <std::ranges::sized_range List>
  void write_one(const List& list) {
    write(static_cast<std::uint32_t>(list.size()));
    for (const auto& item : list) write(item);
  }
};

// It throws Error where the bytes run out, and allocates only for what it has read.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <class... Values>
  void read(Values&... values) {
    (read_one(values), ...);
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  [[nodiscard]] bool is_done() const { return rest_.empty(); }

 private:
  template <Plain T>
  void read_one(T& value) {
    if (rest_.size() < sizeof value) throw Error("the bytes end too soon");
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_ = rest_.subspan(sizeof value);
  }

  void read_one(bool& value) { value = next<std::uint8_t>() != 0; }
  void read_one(SequenceBias& entry) { read(entry.tokens, entry.bias); }
  void read_one(Overrides& overrides) { read(overrides.json); }

  template <class T>
  void read_one(std::optional<T>& value) {
    value = next<bool>() ? std::optional(next<T>()) : std::nullopt;
  }

  template <std::ranges::sized_range List>
  void read_one(List& list) {
    list.clear();
    for (auto count = next<std::uint32_t>(); count > 0; --count) {
      list.push_back(next<typename List::value_type>());
    }
  }

  std::span<const std::byte> rest_;
};

}  // namespace tokendraw
