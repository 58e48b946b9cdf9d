// Builds the tables through which a sequence reads its text.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sequence/steering.h"
#include "tokendraw/settings.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {

using Words = std::shared_ptr<const std::vector<i32>>;

// The words of a TokenTexts, which the vocabulary keeps.
Words token_text_words(const Vocabulary& vocabulary);

// The words of a PhraseTable. Requests with the same phrases and vocabulary get the same ones.
// Throws Error for a phrase that is not UTF-8.
Words phrase_words(std::vector<std::string> phrases, const Vocabulary& vocabulary);

// The words of a MarkerTable.
Words marker_words(const Settings& settings, std::vector<Token> turn_ends);

// The setting that needs the thinking to be followed. Empty where none does.
std::string_view follower_of_thinking(const Settings& settings);

}  // namespace tokendraw
