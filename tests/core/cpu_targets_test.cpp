// Runs the back-end suite on every vector target that this processor has.
#include "suite/backend_suite.h"

namespace tokendraw::test {
namespace {

std::vector<Target> cpu_targets() {
  std::vector<Target> targets;
  for (const std::string_view simd : simd_targets()) {
    targets.push_back({std::string(simd), {.simd = std::string(simd)}});
  }
  return targets;
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite, testing::ValuesIn(cpu_targets()), name_of_target);

}  // namespace
}  // namespace tokendraw::test
