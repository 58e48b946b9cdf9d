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

// One constructor's arguments.
struct Step {
  std::string name;
  std::optional<Stage> stage;  // none for a plain draw, or where the arguments turn it off
  std::optional<Stage> named;  // the constructor's stage, on or off
  std::function<void(Settings&)> set = [](Settings&) {};
  std::optional<std::int32_t> min_keep;
  std::optional<std::uint32_t> seed;  // none for a step that uses no noise
  bool selects = false;
  std::int32_t n_vocab = 0;  // 0: the constructor was not told
  std::optional<Vocabulary> vocabulary;
  // From the front, in place of a stage. No other step of its run has a stage.
  std::optional<Request> whole;

  [[nodiscard]] bool reads_history() const {
    return stage == Stage::penalties || stage == Stage::dry;
  }
  // Noise depends on the history too.
  [[nodiscard]] bool needs_history() const { return reads_history() || seed; }
};

// Neighbouring steps that one request can express. They read the row once between them.
class Run {
 public:
  Run() = default;
  explicit Run(std::shared_ptr<const Step> step) : steps_{std::move(step)} {}

  [[nodiscard]] bool can_take(const Step& step) const;
  void add(std::shared_ptr<const Step> step) { steps_.push_back(std::move(step)); }

  [[nodiscard]] bool is_off() const;
  [[nodiscard]] bool selects() const { return !steps_.empty() && steps_.back()->selects; }
  // Null unless a step holds a whole request.
  [[nodiscard]] const Request* whole() const;
  // None where no step uses noise, and LLAMA_DEFAULT_SEED where it is to be picked at random.
  [[nodiscard]] std::optional<std::uint32_t> seed() const;
  // 0 where no step knows it.
  [[nodiscard]] std::int32_t n_vocab() const;

  // Throws Error for a value that tokendraw refuses. The seed is left for the caller to set.
  [[nodiscard]] Request request(std::int32_t n_vocab) const;

  bool operator==(const Run&) const = default;

 private:
  std::vector<std::shared_ptr<const Step>> steps_;
};

}  // namespace tokendraw::dropin
