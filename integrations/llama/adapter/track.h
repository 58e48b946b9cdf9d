#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tokendraw/split.h"

namespace tokendraw::llama {

// A sequence as llama.cpp's callbacks drive it: they tell neither prompt from output nor a second
// try from the first. They also bring a long prompt token by token, so tokens wait here until the
// sequence is read.
class Track {
 public:
  explicit Track(Sequence sequence)
      : sequence_(std::move(sequence)),
        n_vocab_(request().n_vocab()),
        in_prompt_(std::cmp_equal(sequence_.history().size(), sequence_.prompt_size())) {}

  [[nodiscard]] Sequence& sequence() {
    sequence_.accept_prompt(prompt_);
    prompt_.clear();
    sequence_.accept(output_);
    output_.clear();
    return sequence_;
  }
  [[nodiscard]] const Request& request() const { return sequence_.request(); }

  void accept(Token token) {
    if (token < 0 || token >= n_vocab_) refuse(token);
    // A rejection loop may accept another token than the one drawn. Learning only where the two
    // agree would show mirostat too many likely tokens, and it would overshoot its target.
    if (attempts_ > 0 && request().settings().mirostat != 0) {
      split::learn_on_accepting(sequence_, token);
    }
    (in_prompt_ ? prompt_ : output_).push_back(token);
    attempts_ = 0;
  }
  // For a caller that keeps the tokens itself, and does not tell a prompt from output.
  void catch_up(std::span<const Token> history) {
    const std::span news = history.subspan(sequence().history().size());
    sequence_.accept(news);
    if (!news.empty()) attempts_ = 0;
  }

  // Ends the prompt, and returns the number of earlier attempts at this position.
  std::uint32_t begin_attempt() {
    in_prompt_ = false;
    return attempts_++;
  }

  // A request without a seed gets a new one, as in llama.cpp.
  void reset() { *this = Track(Sequence(request(), {.stream = sequence_.stream()})); }

 private:
  [[noreturn]] static void refuse(Token token) {
    throw Error("accept: token " + std::to_string(token) + " is outside the vocabulary");
  }

  Sequence sequence_;
  std::int32_t n_vocab_;
  std::vector<Token> prompt_;
  std::vector<Token> output_;
  std::uint32_t attempts_ = 0;
  bool in_prompt_;
};

}  // namespace tokendraw::llama
