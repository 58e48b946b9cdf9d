#include "api/c/boundary.h"

namespace tokendraw::capi {
namespace {

Vocabulary::Tokenize tokenizer_of(tokendraw_tokenize_fn callback, void* user_data) {
  if (callback == nullptr) return nullptr;
  return [=](std::string_view text) {
    std::vector<Token> tokens(text.size() + 1);
    const auto fits = [&] {
      const auto capacity = static_cast<std::int32_t>(tokens.size());
      const auto count = callback(user_data, {text.data(), text.size()}, tokens.data(), capacity);
      if (count < 0) throw Error("the tokenize callback returned " + std::to_string(count));
      tokens.resize(count);
      return count <= capacity;
    };
    if (fits()) return tokens;
    if (!fits()) throw Error("the tokenize callback asked for more room twice");
    return tokens;
  };
}

}  // namespace
}  // namespace tokendraw::capi

using namespace tokendraw::capi;

tokendraw_result tokendraw_vocabulary_new(const tokendraw_vocabulary_options* options,
                                          tokendraw_vocabulary** out) {
  return create(__func__, out, [&] {
    const auto given = sized(options, "options");
    return tokendraw::Vocabulary(copy_of(given.texts, given.n_texts, "texts"),
                                 tokenizer_of(given.tokenize, given.user_data),
                                 copy_of(given.end_tokens, "end_tokens"));
  });
}

void tokendraw_vocabulary_free(tokendraw_vocabulary* vocabulary) { delete vocabulary; }
