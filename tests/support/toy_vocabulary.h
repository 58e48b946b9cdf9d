#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tokendraw/vocabulary.h"

namespace tokendraw::test {

// It tokenizes by the longest match, and counts its calls in *calls. Token 0 ends the text.
inline Vocabulary toy_vocabulary(int* calls = nullptr) {
  const std::vector<std::string> texts{"</s>", "a",  "b", " a",      "ab",       "\n", "x\ny",
                                       ":",    "b#", "#", "<think>", "</think>", " ",  "!"};
  const auto tokenize = [=](std::string_view text) {
    if (calls != nullptr) ++*calls;
    std::vector<Token> tokens;
    while (!text.empty()) {
      const auto best = std::ranges::max_element(texts, {}, [&](const std::string& piece) {
        return text.starts_with(piece) ? piece.size() : 0;
      });
      if (!text.starts_with(*best)) throw Error("no token starts that text");
      tokens.push_back(static_cast<Token>(best - texts.begin()));
      text.remove_prefix(best->size());
    }
    return tokens;
  };
  return {texts, tokenize, {0}};
}

inline const Vocabulary kToyVocabulary = toy_vocabulary();

}  // namespace tokendraw::test
