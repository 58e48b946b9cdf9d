#pragma once

#include <utility>

#include "graph/plan.h"
#include "tokendraw/sequence.h"

namespace tokendraw::llama {

// A sequence as llama.cpp's callbacks drive it: they tell neither prompt from output nor a second
// try from the first.
class Track {
 public:
  explicit Track(Sequence sequence)
      : sequence_(std::move(sequence)),
        start_(plan_own_operator(request(), {.edits = kMostListedEdits})),
        in_prompt_(std::cmp_equal(sequence_.history().size(), sequence_.prompt_size())) {}

  [[nodiscard]] Sequence& sequence() { return sequence_; }
  [[nodiscard]] const Sequence& sequence() const { return sequence_; }
  [[nodiscard]] const Request& request() const { return sequence_.request(); }

  // The stages that leave only a fixed number of tokens, if the request starts with such.
  [[nodiscard]] const Plan& start() const { return start_; }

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
  // A longer list would be made only to be given up.
  static constexpr std::int32_t kMostListedEdits = 256;

  Sequence sequence_;
  Plan start_;
  std::uint32_t attempts_ = 0;
  bool in_prompt_;
};

}  // namespace tokendraw::llama
