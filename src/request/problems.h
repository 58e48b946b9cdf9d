// Gathers all that is wrong with a request into one Error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

class Problems {
 public:
  // The message names the field itself. The advice follows it where there is room.
  void add(std::string_view field, std::string message, std::string advice = "");

  // Runs the step, and keeps the Error that it may throw.
  template <class Step>
  void attempt(std::string_view field, Step step) {
    try {
      step();
    } catch (const Error& error) {
      add(field, error.what());
    }
  }

  [[nodiscard]] bool any() const { return !problems_.empty(); }

  // The message is one short line. Problems that do not fit it whole are given by their fields.
  void throw_if_any() const;

 private:
  struct Problem {
    std::string field;
    std::string message;
    std::string advice;
  };

  [[nodiscard]] std::string line(std::size_t n_whole, std::size_t n_named, bool advises) const;

  std::vector<Problem> problems_;
};

}  // namespace tokendraw
