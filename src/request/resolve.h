// The checks and look-ups that turn settings into something that stages can be made from.
#pragma once

#include <memory>
#include <vector>

#include "request/problems.h"
#include "tokendraw/settings.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {

inline constexpr std::int32_t kUnknownVocabulary = 0;  // token ids go unchecked

// Finds each field whose value or token id is out of range.
void check_ranges(const Settings& settings, std::int32_t n_vocab, Problems& problems);

// Throws Error, naming those fields.
void validate(const Settings& settings, std::int32_t n_vocab);

// parse_settings, which reports token ids beyond n_vocab together with its own errors.
Settings parse_settings_for(std::int32_t n_vocab, std::string_view text,
                            const Vocabulary* vocabulary, const ParseOptions& options);

// The settings that hold once the thinking has ended.
Settings post_thinking_of(const Settings& settings, std::int32_t n_vocab,
                          const Vocabulary* vocabulary);

// The request's DRY breakers as the words of a BreakerTable (sequence/breakers.h); never null.
// Requests with the same breakers and vocabulary get the same table.
std::shared_ptr<const std::vector<std::int32_t>> resolve_breakers(const Settings& settings,
                                                                  const Vocabulary* vocabulary);

}  // namespace tokendraw
