// The properties that every back end has. A test program links tokendraw-backend-suite and says:
//
//   INSTANTIATE_TEST_SUITE_P(Name, BackendSuite, testing::Values(Target{...}), name_of_target);
#pragma once

#include <gtest/gtest.h>

#include "support/observation.h"

namespace tokendraw::test {

struct Target {
  std::string name;  // letters, digits and underscores
  SamplerOptions options;
  double effort = 1;  // scales the number of cases
};

inline std::string name_of_target(const testing::TestParamInfo<Target>& info) {
  return info.param.name;
}

inline void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

// TOKENDRAW_EFFORT scales the number of cases, for a long hunt or a slow tool.
inline int scaled(double cases) {
  const char* effort = std::getenv("TOKENDRAW_EFFORT");
  return static_cast<int>(
      std::ceil(cases * (effort != nullptr ? std::strtod(effort, nullptr) : 1)));
}

class BackendSuite : public testing::TestWithParam<Target> {
 protected:
  static Sampler sampler_for(std::int32_t n_vocab) { return Sampler(n_vocab, GetParam().options); }

  // What every target must equal, bit for bit.
  static Sampler baseline_for(std::int32_t n_vocab) { return Sampler(n_vocab); }

  static int cases(int usual) { return scaled(usual * GetParam().effort); }

  // Fails for each seed that `fault` gives a message for, and stops at the tenth.
  template <class Fault>
  static void expect_no_fault(int count, const Fault& fault) {
    for (int seed = 0, failures = 0; seed < count && failures < 10; ++seed) {
      const std::string message = fault(seed);
      if (message.empty()) continue;
      ADD_FAILURE() << message;
      ++failures;
    }
  }
};

}  // namespace tokendraw::test
