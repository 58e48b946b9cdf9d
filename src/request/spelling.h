// Finds the tokens that spell a text in the middle of an output. A tokenizer alone does not: it may
// put a space before the text, change or drop some of it, or take a control token for plain text.
#pragma once

#include "tokendraw/vocabulary.h"

namespace tokendraw {

struct ControlToken {
  std::size_t offset;  // in the text
  std::size_t size;
  Token token;
};

// The control tokens that the text spells out, in order. A vocabulary does not mark them, so they
// are known by their form: a name in angle or square brackets, as in <|im_end|> and [INST].
std::vector<ControlToken> control_tokens_in(const Vocabulary& vocabulary, std::string_view text);

// Tokens whose texts join to exactly `text`, split as the tokenizer does where it can. A text that
// the vocabulary cannot spell gets what the tokenizer makes of it. It calls that at most three
// times.
std::vector<Token> spell(const Vocabulary& vocabulary, std::string_view text);

}  // namespace tokendraw
