#pragma once

#include <utility>

#include "tokendraw/sequence.h"

namespace tokendraw::llama {

// A sequence as llama.cpp's callbacks drive it: they tell neither prompt from output nor a second
// try from the first.
class Track {
 public:
  explicit Track(Sequence sequence)
      : sequence_(std::move(sequence)),
        in_prompt_(std::cmp_equal(sequence_.history().size(), sequence_.prompt_size())) {}

  [[nodiscard]] Sequence& sequence() { return sequence_; }
  [[nodiscard]] const Sequence& sequence() const { return sequence_; }
  [[nodiscard]] const Request& request() const { return sequence_.request(); }

  void accept(Token token) {
    if (in_prompt_) {
      sequence_.accept_prompt({&token, 1});
    } else {
      sequence_.accept(token);
    }
    attempts_ = 0;
  }

  // Ends the prompt, and returns the number of earlier attempts at this position.
  std::uint32_t begin_attempt() {
    in_prompt_ = false;
    return attempts_++;
  }

  // A request without a seed gets a new one, as in llama.cpp.
  void reset() { *this = Track(Sequence(request())); }

 private:
  Sequence sequence_;
  std::uint32_t attempts_ = 0;
  bool in_prompt_;
};

}  // namespace tokendraw::llama
