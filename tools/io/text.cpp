#include "io/text.h"

#include <bit>
#include <cstdarg>
#include <cstdio>
#include <utility>

namespace tokendraw::tools {
namespace {

struct Character {
  enum Kind { whole, unfinished, invalid } kind;
  std::size_t size = 1;
  char32_t code = 0;
};

Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const std::size_t size = std::countl_one(lead);
  if (size == 0) return {Character::whole, 1, lead};
  if (size == 1 || size > 4) return {Character::invalid};
  char32_t code = lead & (0x7F >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Character::unfinished};
    if ((bytes[i] & 0xC0) != 0x80) return {Character::invalid};
    code = code << 6 | (bytes[i] & 0x3F);
  }
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeast[size] || code > 0x10FFFF || surrogate) return {Character::invalid};
  return {Character::whole, size, code};
}

// C0 and C1 controls, Unicode's line breaks, and the marks that reorder a line.
bool steers(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string shown(const Character& character, std::string_view bytes) {
  if (character.kind != Character::whole) return format("\\x%02x", bytes[0] & 0xFF);
  if (!steers(character.code)) return std::string(bytes.substr(0, character.size));
  if (character.code == '\n') return "\\n";
  if (character.code == '\t') return "\\t";
  if (character.code == '\r') return "\\r";
  const unsigned code = character.code;
  return code < 0x80 ? format("\\x%02x", code) : format("\\u%04x", code);
}

}  // namespace

std::string format(const char* pattern, ...) {
  std::va_list arguments;
  va_start(arguments, pattern);
  std::string text(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
  va_end(arguments);
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  va_end(arguments);
  return text;
}

std::string escaped(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Character character = first_character(bytes);
    text += shown(character, bytes);
    bytes.remove_prefix(character.size);
  }
  return text;
}

std::string TextStream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  while (!pending_.empty()) {
    const Character character = first_character(pending_);
    if (character.kind == Character::unfinished) break;
    const bool layout = character.code == '\n' || character.code == '\t';
    text += layout ? pending_.substr(0, 1) : shown(character, pending_);
    pending_.erase(0, character.size);
  }
  return text;
}

std::string TextStream::finish() { return escaped(std::exchange(pending_, {})); }

}  // namespace tokendraw::tools
