#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw {

struct SequenceOptions {
  // Tokens of history to reserve; unset, 4,096. A longer history allocates, except on a device,
  // where a capacity that is given here is final.
  std::optional<std::int32_t> capacity;
  std::optional<std::uint64_t> seed;  // replaces the request's
  std::uint32_t stream = 0;           // tells apart siblings that share a seed
  // Says that the caller handles Status::rewind, by rewinding its model. Otherwise `banned_strings`
  // bans the tokens that would complete a phrase.
  bool can_rewind = false;
};

// One text being generated: its history and what the stages have learnt from it. A copy is a
// clone. One thread at a time may use it. A call that throws leaves it as it was.
//
// A sequence without a seed picks one when it first draws or `seed` is called. Copies made before
// then are independent, in a forked process too, and later copies draw what their original draws.
class TOKENDRAW_API Sequence {
 public:
  explicit Sequence(Request request, const SequenceOptions& options = {});
  Sequence(const Sequence& other);
  Sequence(Sequence&& other) noexcept;
  Sequence& operator=(const Sequence& other);
  Sequence& operator=(Sequence&& other) noexcept;
  ~Sequence();

  // Extends the prompt. After output it starts a new turn, in which all the history is the prompt.
  void accept_prompt(std::span<const Token> tokens);
  // Extends the output. Mirostat and adaptive-p learn only from the token that was just drawn.
  void accept(Token token);
  void accept(std::span<const Token> tokens);
  // Forgets the newest tokens, prompt included, and all that was learnt from them.
  void roll_back(std::int32_t count);
  // Rolls back and accepts as little as makes the history equal to these tokens.
  void follow(std::span<const Token> tokens);

  // 0xFFFFFFFF leaves the sequence without a seed.
  void set_seed(std::uint64_t seed, std::uint32_t stream = 0);

  // The whole sequence and its request, as bytes that this and every later release can restore
  // without the vocabulary. `restore` gives a clone, and throws Error for damaged bytes.
  [[nodiscard]] std::vector<std::byte> save() const;
  [[nodiscard]] static Sequence restore(std::span<const std::byte> bytes);

  [[nodiscard]] const Request& request() const;
  // The request whose stages the next draw runs: its own, or that request's post_thinking().
  [[nodiscard]] const Request& active_request() const;
  [[nodiscard]] bool can_rewind() const;
  [[nodiscard]] std::uint64_t seed() const;
  [[nodiscard]] std::uint32_t stream() const;
  [[nodiscard]] std::int32_t capacity() const;
  [[nodiscard]] std::int32_t prompt_size() const;
  // Prompt, then output. Valid until the sequence next changes.
  [[nodiscard]] std::span<const Token> history() const;
  // The oldest tokens, which `history` lacks and no roll-back may bring into a stage's window. It
  // is 0 unless the sequence outgrew its memory on a device while a graph was being replayed.
  [[nodiscard]] std::int32_t n_forgotten() const;

  // How many of the newest tokens a rewind may still take back. A stream holds them until the
  // text ends.
  [[nodiscard]] std::int32_t n_held() const;
  // The period of the loop that the output ends in, before any stop token, by the rule of
  // `repetition_detection`. 0 where there is none.
  [[nodiscard]] std::int32_t loop_period() const;
  // Whether the next token is part of the thinking, where a setting follows the thinking.
  [[nodiscard]] bool is_thinking() const;

  // Of its latest draw.
  [[nodiscard]] Route last_route() const;

  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
