// Tests a text for the mark that the setting `watermark_key` leaves. docs/watermark.md is the
// manual.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tokendraw/settings.h"

namespace tokendraw {

struct Detection {
  // The chance that text which was written without the key scores at least this much.
  double p_value = 1;
  double log10_p_value = 0;  // finite even where p_value underflows
  double score = 0;          // without the mark, n_scored on average
  // The tokens that count: all but the first four, and those whose context came earlier.
  std::int32_t n_scored = 0;
};

// The key that `watermark_key` reads from this text: the integer that it spells, or else a hash.
TOKENDRAW_API std::uint64_t watermark_key_from(std::string_view text);
// Throws Error where the settings have none.
TOKENDRAW_API std::uint64_t watermark_key_of(const Settings& settings);

// Needs no model, prompt or other setting. It takes up to kMaxHistory tokens.
TOKENDRAW_API Detection detect(std::span<const Token> tokens, std::uint64_t key);
TOKENDRAW_API Detection detect(std::string_view text, const Vocabulary& vocabulary,
                               std::uint64_t key);

}  // namespace tokendraw
