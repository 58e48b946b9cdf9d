// Makes one text from a model, a round at a time. Plain decoding is a round with no draft.
#pragma once

#include <chrono>
#include <optional>

#include "model/model.h"
#include "tokendraw/plan.h"

namespace tokendraw::tools {

inline constexpr std::int32_t kLongestDraft = 256;  // a round's rows fit one batch of llama.cpp's

struct Drafting {
  std::int32_t length = 0;
  Context* model = nullptr;  // null: the drafts are looked up in the text so far
  bool greedy = false;       // the model drafts its likeliest token, as llama.cpp's drafters do
  Verification verification = Verification::shared_noise;
};

class Decoder {
 public:
  using Seconds = std::chrono::duration<double>;

  struct Round {
    Status status = Status::ok;
    std::span<const Token> tokens;  // the new ones, before any rewind, until the next round
    std::span<const float> rows;    // the target's for each, and then for a row that gave none
    std::int32_t take_back = 0;
  };

  struct Totals {
    int rounds = 0;
    int drafted = 0;
    int accepted = 0;
    int rewinds = 0;
    Seconds sampling{};  // for the drafts too
  };

  // Reads the prompt. A rewind drops the tokens from the contexts' caches too. The contexts have
  // room for it and for `length` more tokens.
  Decoder(Context& target, const Request& request, std::span<const Token> prompt,
          std::int32_t length, const Drafting& drafting, const SamplerOptions& engine = {});

  [[nodiscard]] Sequence& sequence() const { return sampler_.sequence(0); }
  [[nodiscard]] Context& target() const { return *target_; }
  [[nodiscard]] std::int32_t room() const;
  [[nodiscard]] const Totals& totals() const { return totals_; }

  // There is room.
  Round next();

 private:
  // Each leaves up to `length` tokens at the end of the sequence.
  static void look_up(Sequence& text, std::int32_t length);
  void ask_model(Sequence& text, std::int32_t length);

  template <class Work>
  void timed(const Work& work);

  Context* target_;
  Drafting drafting_;
  PlannedSampler sampler_;
  // Drafting on the target's own sequence gives the drafter its seed, history and feedback. But a
  // drafter's token must not make the target rewind, so with banned strings it has this one.
  std::optional<Sequence> drafter_;
  std::vector<Token> draft_;
  Totals totals_;
};

}  // namespace tokendraw::tools
