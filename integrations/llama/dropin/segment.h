// What a program asked of llama.cpp's constructors, and how neighbours in a chain become a request.
#pragma once

#include <llama.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw::dropin {

// One call of a constructor.
struct Call {
  std::string name;
  std::optional<Stage> stage;  // none for a plain draw, or where the arguments turn it off
  std::optional<Stage> named;  // the constructor's stage, on or off
  std::function<void(Settings&)> set = [](Settings&) {};
  std::optional<std::int32_t> min_keep;
  std::optional<std::uint32_t> seed;  // none for a call that uses no noise
  bool selects = false;
  std::int32_t n_vocab = 0;  // 0: the constructor was not told
  std::optional<Vocabulary> vocabulary;
  // From the front, in place of a stage. No other call of its segment has a stage.
  std::optional<Request> whole;

  [[nodiscard]] bool reads_history() const {
    return stage == Stage::penalties || stage == Stage::dry;
  }
  // Noise depends on the history too.
  [[nodiscard]] bool needs_history() const { return reads_history() || seed; }
};

// Neighbouring calls that one request can express. They read the row once between them.
class Segment {
 public:
  Segment() = default;
  explicit Segment(std::shared_ptr<const Call> call) { add(std::move(call)); }

  [[nodiscard]] bool can_take(const Call& call) const;
  void add(std::shared_ptr<const Call> call);

  [[nodiscard]] bool is_off() const { return is_off_; }
  [[nodiscard]] bool selects() const { return selects_; }
  // Null unless a call holds a whole request.
  [[nodiscard]] const Request* whole() const;
  // None where no call uses noise, and LLAMA_DEFAULT_SEED where it is to be picked at random.
  [[nodiscard]] std::optional<std::uint32_t> seed() const { return seed_; }
  // 0 where no call knows it.
  [[nodiscard]] std::int32_t n_vocab() const;

  // Throws Error for a value that tokendraw refuses. The seed is left for the caller to set.
  [[nodiscard]] Request request(std::int32_t n_vocab) const;

  bool operator==(const Segment&) const = default;

 private:
  std::vector<std::shared_ptr<const Call>> calls_;
  // Every step asks for these, and after a model's pass each call would be a miss of the cache.
  std::optional<std::uint32_t> seed_;
  bool is_off_ = true;
  bool selects_ = false;
};

}  // namespace tokendraw::dropin
