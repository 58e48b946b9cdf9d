// The input makes the choices of the suite's case generator. The best target must follow the
// reference, and every back end must give its bits.
#include "fuzz/every_backend.h"
#include "fuzz/fuzzer.h"
#include "support/conformance.h"

namespace tokendraw::test {

void fuzz(std::string_view input) {
  constexpr CaseShape kShape{.max_vocab = 6000, .steps = 2};
  static EveryBackend backends(kShape.max_vocab);
  const Case given = random_case(input.size(), kShape, input);
  expect_no_fault(departure_from_reference(given, backends.best()));
  expect_no_fault(backends.disagreement(given));
}

}  // namespace tokendraw::test
