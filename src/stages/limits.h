// The limits on a request. Each is far above real use; docs/promises.md lists them.
#pragma once

#include <cstddef>

namespace tokendraw {

inline constexpr std::size_t kMaxRequestBytes = std::size_t{16} << 20;
inline constexpr std::size_t kMaxYamlBytes = 256 << 10;
inline constexpr std::size_t kMaxRequestDepth = 32;
// Numbers, strings, arrays and objects, in the fields that are not passed over.
inline constexpr std::size_t kMaxRequestValues = 1 << 20;
inline constexpr std::size_t kMaxRequestFields = 1 << 10;

// Each text in a setting costs a call of the caller's tokenizer.
inline constexpr std::size_t kMaxTexts = 1 << 15;
inline constexpr std::size_t kMaxTextBytes = 1 << 20;  // of them all

inline constexpr std::size_t kMaxListedStages = 256;
inline constexpr std::size_t kMaxListedTokens = 1 << 22;  // in one setting
inline constexpr std::size_t kMaxPhrases =
    1 << 16;  // bad words, banned strings, or breakers given as ids
inline constexpr std::size_t kMaxPhraseTokens = 256;       // in one of those, or a thinking marker
inline constexpr std::size_t kMaxPhrasesTokens = 1 << 20;  // in all the phrases of one setting
inline constexpr std::size_t kMaxForcedTokens = 256;       // in one setting
inline constexpr std::size_t kMaxBreakerStrings = 256;
inline constexpr std::size_t kMaxTags = 16;          // that open the thinking, or close it
inline constexpr std::size_t kMaxStringBytes = 256;  // in a breaker, a tag or a banned string
inline constexpr int kMaxLoopPeriod = 1 << 14;
inline constexpr int kMaxLoopCount = 1000;
// Pairs of a tail and a kind of opener, which take 16 bytes each.
inline constexpr std::size_t kMaxBreakerPairs = 1 << 20;

}  // namespace tokendraw
