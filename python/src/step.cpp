#include "step.h"

#include <nanobind/stl/optional.h>

#include <string>

#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

// The package reads these records as arrays of 32-bit words.
static_assert(sizeof(Draw) == 5 * sizeof(Token) && sizeof(Candidate) == 4 * sizeof(Token) &&
              sizeof(RowOptions) == 4 * sizeof(Token));

void make_step(Step* self, std::int32_t n_vocab, bool on_gpu, const Input& logits,
               const Input& masks, const Head* head) {
  new (self) Step{step_of(n_vocab, on_gpu ? Memory::cuda : Memory::host, logits, masks, head),
                  {logits, masks}};
}

void set_options(Step& step, const Dense<const std::int32_t>& slots, bool accept,
                 std::optional<std::int32_t> n_drafted) {
  step.arrays.emplace_back(slots);
  step.arguments.slots = slots.data();
  step.arguments.accept = accept;
  step.n_drafted = n_drafted;
}

template <class Record, class Element>
Record* output(Step& step, const Dense<Element>& array) {
  step.arrays.emplace_back(array);
  return reinterpret_cast<Record*>(array.data());
}

void want_details(Step& step, std::uint32_t attempt, int logprobs, const Dense<Token>& row_options,
                  const Dense<Token>& draws, const Dense<Token>& top, const Dense<Token>& kept,
                  const Dense<float>& processed) {
  BatchStep& out = step.arguments;
  out.attempt = attempt;
  out.draws = output<Draw>(step, draws);
  out.logprobs = static_cast<LogProbs>(logprobs);
  out.row_options = output<RowOptions>(step, row_options);
  out.top = output<Candidate>(step, top);
  out.top_size = top.is_valid() ? static_cast<std::int32_t>(top.shape(1)) : 0;
  out.kept = output<Candidate>(step, kept);
  out.kept_size = kept.is_valid() ? static_cast<std::int32_t>(kept.shape(1)) : 0;
  out.processed = output<float>(step, processed);
}

}  // namespace

BatchStep step_of(std::int32_t n_vocab, Memory memory, const Input& logits, const Input& masks,
                  const Head* head) {
  const Rows rows = rows_of("logits", logits, memory);
  const std::size_t n_logits = head != nullptr ? head->layer().n_vocab : rows.width;
  if (std::cmp_less(n_logits, n_vocab)) {
    throw Error("logits: a row has " + std::to_string(n_logits) + " elements, and needs " +
                std::to_string(n_vocab));
  }
  const Rows words = mask_rows(masks, rows.count, memory);
  // A mask may cover the logits' padding too. The library judges any that is wider still.
  const bool fits_logits = words.width <= (n_logits + 31) / 32;
  const std::size_t n_words =
      std::min<std::size_t>(words.width, fits_logits ? (n_vocab + 31) / 32 : INT32_MAX);
  return {.logits = rows.data,
          .type = logits_type(logits),
          .n_rows = rows.count,
          .row_stride = rows.stride,
          .masks = static_cast<const std::uint32_t*>(words.data),
          .mask_stride = words.stride,
          .mask_words = static_cast<std::int32_t>(n_words),
          .head = head};
}

void bind_step(nb::module_& module) {
  nb::class_<Step>(module, "Step")
      .def("__init__", make_step, "n_vocab"_a, "on_gpu"_a, "logits"_a.noconvert(),
           "masks"_a.noconvert().none(), "head"_a.none() = nb::none())
      .def("set_options", set_options, "slots"_a.noconvert().none(), "accept"_a,
           "n_drafted"_a.none())
      .def_prop_ro("n_rows", [](const Step& self) { return self.arguments.n_rows; })
      .def(
          "want_tokens",
          [](Step& self, const Dense<Token>& tokens) {
            self.arguments.tokens = output<Token>(self, tokens);
          },
          "tokens"_a.noconvert())
      .def(
          "want_ranks",
          [](Step& self, const Dense<Token>& ranks) {
            self.arguments.ranks = output<Token>(self, ranks);
          },
          "ranks"_a.noconvert())
      .def("want_details", want_details, "attempt"_a, "logprobs"_a,
           "row_options"_a.noconvert().none(), "draws"_a.noconvert(), "top"_a.noconvert().none(),
           "kept"_a.noconvert().none(), "processed"_a.noconvert().none());
}

}  // namespace tokendraw::python
