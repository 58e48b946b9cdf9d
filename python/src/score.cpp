#include "module.h"
#include "step.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

// Makes the step run some of its stages, and take these tokens in place of its draws.
void give_tokens(Step& step, const Dense<const Token>& tokens, const Dense<float>& entropies,
                 std::int32_t first_stage, std::int32_t last_stage) {
  step.arrays.emplace_back(tokens);
  step.arrays.emplace_back(entropies);
  step.arguments.given = tokens.data();
  step.arguments.entropies = entropies.data();
  step.arguments.first_stage = first_stage;
  step.arguments.last_stage = last_stage;
}

}  // namespace

void bind_score(nb::module_& module) {
  module.def("give_tokens", give_tokens, "step"_a, "tokens"_a.noconvert(),
             "entropies"_a.noconvert().none(), "first_stage"_a, "last_stage"_a);
}

}  // namespace tokendraw::python
