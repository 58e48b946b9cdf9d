// The bytes of every token, as flat words that a device can use as they are, and the characters
// that those bytes spell. All the requests of one vocabulary share them.
#pragma once

#include "numeric/search.h"
#include "tokendraw/types.h"

namespace tokendraw {

// Decodes UTF-8 a byte at a time, since a character may lie in several tokens.
struct Utf8Decoder {
  static constexpr i32 kInvalid = -1;

  i32 bits = 0;       // of the character so far
  i32 least = 0;      // the lowest character that needs as many bytes
  i32 n_missing = 0;  // bytes

  TD_FN static bool continues(i32 byte) { return (byte & 0xC0) == 0x80; }

  // Calls use(character) for each that the byte ends. Bytes that are no character give kInvalid.
  template <class Use>
  TD_FN void read(i32 byte, Use use) {
    if (n_missing > 0) {
      const bool goes_on = continues(byte);
      bits = bits << 6 | (byte & 0x3F);
      if (goes_on && --n_missing > 0) return;
      use(goes_on && bits >= least ? bits : i32{kInvalid});
      *this = {};
      if (goes_on) return;
    }
    if (byte < 0xC2 || byte > 0xF4) return use(byte < 0x80 ? byte : i32{kInvalid});
    n_missing = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
    least = byte < 0xE0 ? 0x80 : byte < 0xF0 ? 0x800 : 0x10000;
    bits = byte & (0x3F >> n_missing);
  }
};

// `count` characters, `stride` apart, whose first folded characters are as far apart.
struct FoldingRun {
  i32 first;
  i32 count;
  i32 stride;
  i32 folded[3];  // of the first character, padded with zeros
};

// After the header come:
//   - the first character of each FoldingRun, rising, and then the runs;
//   - the tokens whose first byte continues a character;
//   - the offset of each token's bytes and of their end, and then the bytes.
class TokenTexts {
 public:
  enum Header : std::uint8_t { kTokens, kLongest, kRuns, kContinuing, kHeaderWords };
  static constexpr i32 kRunWords = sizeof(FoldingRun) / sizeof(i32);

  TokenTexts() = default;
  TD_FN explicit TokenTexts(const i32* words) : words_(words) {}

  [[nodiscard]] TD_FN bool exists() const { return words_ != nullptr; }
  [[nodiscard]] TD_FN i32 n_tokens() const { return words_[kTokens]; }
  [[nodiscard]] TD_FN i32 longest() const { return words_[kLongest]; }  // in bytes

  [[nodiscard]] TD_FN i32 n_continuing() const { return words_[kContinuing]; }
  [[nodiscard]] TD_FN const Token* continuing() const {
    return words_ + kHeaderWords + i64{1 + kRunWords} * words_[kRuns];
  }

  // A token past the vocabulary's, which a padded row may have, has no bytes.
  template <class Use>
  TD_FN void each_byte(Token token, Use use) const {
    if (token >= n_tokens()) return;
    const i32* offsets = continuing() + n_continuing();
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(offsets + n_tokens() + 1);
    for (i32 i = offsets[token], end = offsets[token + 1]; i < end; ++i) use(i32{bytes[i]});
  }

  // Calls use(character) for the one to three that a character's case folds to.
  template <class Use>
  TD_FN void fold(i32 character, Use use) const {
    if (character < 0x80) return use(character + (character >= 'A' && character <= 'Z' ? 32 : 0));
    const i32* firsts = words_ + kHeaderWords;
    const i32 index = greater(count_below(firsts, words_[kRuns], character + 1) - 1, 0);
    const auto& run = reinterpret_cast<const FoldingRun*>(firsts + words_[kRuns])[index];
    const i32 distance = character - run.first;
    if (distance < 0 || distance >= run.count * run.stride || (distance & (run.stride - 1)) != 0)
      return use(character);
    for (i32 i = 0; i < 3 && run.folded[i] != 0; ++i) use(run.folded[i] + (i == 0 ? distance : 0));
  }

  template <class Use>
  TD_FN void each_folded(Token token, Utf8Decoder& decoder, Use use) const {
    each_byte(token,
              [&](i32 byte) { decoder.read(byte, [&](i32 character) { fold(character, use); }); });
  }

  // The latest position, not before `begin`, from which tokens[.., end) start `count` characters.
  [[nodiscard]] TD_FN i32 reach_back(const Token* tokens, i32 begin, i32 end, i32 count) const {
    while (end > begin && count > 0)
      each_byte(tokens[--end], [&](i32 byte) { count -= Utf8Decoder::continues(byte) ? 0 : 1; });
    return end;
  }

  [[nodiscard]] TD_FN bool ends_inside_character(const Token* tokens, i32 end) const {
    Utf8Decoder decoder;
    for (i32 i = greater(end - 3, 0); i < end; ++i)
      each_byte(tokens[i], [&](i32 byte) { decoder.read(byte, [](i32) {}); });
    return decoder.n_missing > 0;
  }

 private:
  const i32* words_ = nullptr;
};

}  // namespace tokendraw
