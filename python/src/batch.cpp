#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "drafts.h"
#include "gil.h"
#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using Scratch = Dense<std::uint8_t>;

void* at(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class Arguments>
Arguments completed(Arguments arguments, const Scratch& scratch, std::uintptr_t stream) {
  arguments.scratch = scratch.data();
  arguments.scratch_bytes = scratch.size();
  arguments.stream = stream_of(stream);
  return arguments;
}

void run_step(Batch& batch, const Step& step, const Scratch& scratch, std::uintptr_t stream) {
  const BatchStep arguments = completed(step.arguments, scratch, stream);
  if (step.n_drafted) return propose(batch, arguments, *step.n_drafted);
  batch.step(arguments);
}

// The usual call on the host, kept short. Returns Draw::token.
Token sample_one(Batch& batch, const Input& logits, const Input& mask) {
  BatchStep step = step_of(batch.n_vocab(), Memory::host, logits, mask);
  if (step.n_rows != 1)
    throw Error("logits: a Sampler takes one row, not " + std::to_string(step.n_rows));
  Draw draw;
  step.draws = &draw;
  const ReleasedGil released;
  batch.step(step);
  return draw.token;
}

// The same for many rows.
auto sample_rows(Batch& batch, const Input& logits, const Input& masks) {
  BatchStep step = step_of(batch.n_vocab(), Memory::host, logits, masks);
  if (step.n_rows > batch.n_slots()) throw Error("logits: there are more rows than slots");
  const auto count = static_cast<std::size_t>(step.n_rows);
  step.tokens = new Token[count];
  const nb::capsule owner(step.tokens,
                          [](void* data) noexcept { delete[] static_cast<Token*>(data); });
  {
    const ReleasedGil released;
    batch.step(step);
  }
  return nb::ndarray<nb::numpy, Token>(step.tokens, {count}, owner);
}

// The same on a device. The addresses are those of a token a row and of enough scratch.
void sample_on_device(Batch& batch, const Input& logits, const Input& masks, std::uintptr_t tokens,
                      std::uintptr_t scratch, std::uintptr_t stream) {
  const Memory memory = batch.backend() == Backend::cuda ? Memory::cuda : Memory::host;
  BatchStep step = step_of(batch.n_vocab(), memory, logits, masks);
  if (step.n_rows > batch.n_slots()) throw Error("logits: there are more rows than slots");
  step.tokens = static_cast<Token*>(at(tokens));
  step.scratch = at(scratch);
  step.scratch_bytes = batch.scratch_bytes(step.n_rows);
  step.stream = stream_of(stream);
  const ReleasedGil released;
  batch.step(step);
}

}  // namespace

void bind_batch(nb::module_& module) {
  using Handle = std::uintptr_t;
  const nb::call_guard<ReleasedGil> released;
  module.def("cuda_problem", cuda_problem, released);
  nb::enum_<Backend>(module, "Backend")
      .value("cpu", Backend::cpu)
      .value("cuda", Backend::cuda)
      .value("cuda_emulated", Backend::cuda_emulated);

  nb::class_<Batch>(module, "Batch")
      .def("__init__",
           [](Batch* self, std::int32_t n_vocab, std::int32_t n_slots, std::int32_t threads) {
             new (self) Batch(n_vocab, n_slots, {.threads = threads, .always_grows = true});
           })
      .def_prop_ro("n_slots", &Batch::n_slots)
      .def_prop_ro("requested_top", &Batch::requested_top)
      .def("holds", &Batch::holds)
      .def("sequence", &Batch::sequence, nb::rv_policy::reference_internal)
      .def(
          "move_to",
          [](Batch& self, Backend backend, Handle from, Handle to) {
            self.move_to(backend, stream_of(from), stream_of(to));
          },
          released)
      .def(
          "join",
          [](Batch& self, std::int32_t slot, const Sequence& sequence, Handle stream) {
            self.join(slot, sequence, stream_of(stream));
          },
          released)
      .def("leave", [](Batch& self, std::int32_t slot,
                       Handle stream) { self.leave(slot, stream_of(stream)); })
      .def(
          "read",
          [](Batch& self, std::int32_t slot, Handle stream) {
            return self.read(slot, stream_of(stream));
          },
          released)
      .def("roll_back", [](Batch& self, std::int32_t slot, std::int32_t count,
                           Handle stream) { self.roll_back(slot, count, stream_of(stream)); })
      .def(
          "accept",
          [](Batch& self, const Dense<const Token>& tokens, const Dense<const std::int32_t>& slots,
             Handle stream) {
            self.accept(tokens.data(), slots.data(), static_cast<std::int32_t>(tokens.size()),
                        stream_of(stream));
          },
          "tokens"_a.noconvert(), "slots"_a.noconvert().none(), "stream"_a, released)
      .def("sample_one", sample_one, "logits"_a.noconvert(), "mask"_a.noconvert().none())
      .def("sample_rows", sample_rows, "logits"_a.noconvert(), "masks"_a.noconvert().none())
      .def("sample_on_device", sample_on_device, "logits"_a.noconvert(),
           "masks"_a.noconvert().none(), "tokens"_a, "scratch"_a, "stream"_a)
      .def("step_scratch_bytes", &Batch::scratch_bytes)
      .def("scratch_bytes",
           [](const Batch& self, const Step& step) {
             return self.scratch_bytes(step.arguments.n_rows) +
                    scratch_bytes_of(step.arguments.head, step.arguments.n_rows);
           })
      .def("scratch_bytes",
           [](const Batch& self, const Drafts& round) {
             const BatchDrafts& all = round.arguments;
             return verify_scratch_bytes(self.n_vocab(), all.n_sequences) +
                    scratch_bytes_of(all.head, all.n_sequences);
           })
      .def("run", run_step, "work"_a, "scratch"_a.noconvert().none(), "stream"_a, released)
      .def(
          "run",
          [](Batch& self, const Drafts& round, const Scratch& scratch, Handle stream) {
            verify(self, completed(round.arguments, scratch, stream), round.mode);
          },
          "work"_a, "scratch"_a.noconvert().none(), "stream"_a, released);
}

}  // namespace tokendraw::python
