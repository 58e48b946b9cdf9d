#include "drafts.h"

#include <nanobind/stl/string_view.h>

#include <string>

#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using Ints = Dense<const std::int32_t>;

static_assert(sizeof(Verdict) == 4 * sizeof(Token));

// `rows` brings the logits, the masks and the details that are wanted. The package checks shapes.
void make_drafts(Drafts* self, const Step& rows, std::string_view mode, const Ints& tokens,
                 const Ints& lengths, const Ints& parents, const Ints& sets, const Ints& slots,
                 const Dense<Token>& verdicts, const Dense<Token>& new_tokens) {
  const DeviceStep& step = rows.arguments;
  const auto n_sequences = static_cast<std::int32_t>(tokens.shape(0));
  const auto draft_length = static_cast<std::int32_t>(tokens.shape(1));
  const bool has_sets = sets.is_valid() && sets.size() > 0;
  std::vector<Input> arrays = rows.arrays;
  for (const Ints* array : {&tokens, &lengths, &parents, &sets, &slots}) {
    arrays.emplace_back(*array);
  }
  for (const Dense<Token>* array : {&verdicts, &new_tokens}) arrays.emplace_back(*array);
  new (self) Drafts{{.n_sequences = n_sequences,
                     .slots = slots.data(),
                     .draft_length = draft_length,
                     .lengths = lengths.data(),
                     .tokens = tokens.data(),
                     .parents = parents.data(),
                     .sets = has_sets ? reinterpret_cast<const Candidate*>(sets.data()) : nullptr,
                     .set_size = has_sets ? static_cast<std::int32_t>(sets.shape(2)) : 0,
                     .logits = step.logits,
                     .type = step.type,
                     .row_stride = step.row_stride,
                     .masks = step.masks,
                     .mask_stride = step.mask_stride,
                     .logprobs = step.logprobs,
                     .verdicts = reinterpret_cast<Verdict*>(verdicts.data()),
                     .new_tokens = new_tokens.data(),
                     .draws = step.draws,
                     .top = step.top,
                     .top_size = step.top_size},
                    verification_named(mode),
                    std::move(arrays)};
}

}  // namespace

Verification verification_named(std::string_view name) {
  if (name == "shared_noise") return Verification::shared_noise;
  if (name == "block") return Verification::block;
  throw Error("verification: \"" + std::string(name) + "\" is neither shared_noise nor block");
}

void bind_drafts(nb::module_& module) {
  nb::class_<Drafts>(module, "Drafts")
      .def("__init__", make_drafts, "rows"_a, "mode"_a, "tokens"_a.noconvert(),
           "lengths"_a.noconvert(), "parents"_a.noconvert().none(), "sets"_a.noconvert().none(),
           "slots"_a.noconvert().none(), "verdicts"_a.noconvert(), "new_tokens"_a.noconvert());
}

}  // namespace tokendraw::python
