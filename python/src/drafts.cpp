#include "drafts.h"

#include <nanobind/stl/string_view.h>

#include <string>

#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using Ints = Dense<const std::int32_t>;

static_assert(sizeof(Verdict) == 4 * sizeof(Token));

// `rows` brings the logits, the masks, the slots and the outputs. The package checks shapes.
void make_drafts(Drafts* self, const Step& rows, std::string_view mode, const Ints& tokens,
                 const Ints& lengths, const Ints& parents, const Ints& sets,
                 const Dense<Token>& verdicts) {
  BatchDrafts all = drafts_for(rows.arguments);
  all.n_sequences = static_cast<std::int32_t>(tokens.shape(0));
  all.draft_length = static_cast<std::int32_t>(tokens.shape(1));
  all.lengths = lengths.data();
  all.tokens = tokens.data();
  all.parents = parents.data();
  if (sets.is_valid() && sets.size() > 0) {
    all.sets = reinterpret_cast<const Candidate*>(sets.data());
    all.set_size = static_cast<std::int32_t>(sets.shape(2));
  }
  all.verdicts = reinterpret_cast<Verdict*>(verdicts.data());
  std::vector<Input> arrays = rows.arrays;
  for (const Ints* array : {&tokens, &lengths, &parents, &sets}) arrays.emplace_back(*array);
  arrays.emplace_back(verdicts);
  new (self) Drafts{all, verification_named(mode), std::move(arrays)};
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
           "verdicts"_a.noconvert())
      .def(
          "set_first_rows",
          [](Drafts& self, const Ints& first_rows) {
            self.arrays.emplace_back(first_rows);
            self.arguments.first_rows = first_rows.data();
          },
          "first_rows"_a.noconvert());
}

}  // namespace tokendraw::python
