// Sequences in numbered slots on the host, with the rules of a DeviceSampler.
#include <algorithm>
#include <optional>
#include <string>

#include "drafts.h"
#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

template <class Element>
std::span<Element> row_of(Element* rows, std::int64_t row, std::int64_t stride, std::size_t size) {
  return rows != nullptr ? std::span(rows + row * stride, size) : std::span<Element>();
}

BatchRow batch_row(const Step& step, std::int64_t row, Sequence* sequence) {
  const DeviceStep& all = step.arguments;
  const std::int64_t offset = row * all.row_stride * static_cast<std::int64_t>(size_of(all.type));
  return {sequence,
          Logits(static_cast<const std::byte*>(all.logits) + offset, step.n_vocab, all.type),
          {.mask = row_of(all.masks, row, all.mask_stride, (step.n_vocab + 31) / 32),
           .attempt = all.attempt,
           .kept = row_of(all.kept, row, all.kept_size, all.kept_size),
           .processed = row_of(all.processed, row, step.n_vocab, step.n_vocab),
           .logprobs = all.logprobs,
           .top = row_of(all.top, row, all.top_size, all.top_size)}};
}

Draft draft_of(const DeviceDrafts& all, std::int64_t index, Sequence* sequence) {
  const std::size_t n_vocab = sequence->request().n_vocab();
  const std::size_t length = all.lengths[index];
  const std::int64_t first = index * (all.draft_length + 1);
  const std::int64_t offset = first * all.row_stride * static_cast<std::int64_t>(size_of(all.type));
  return {.sequence = sequence,
          .tokens = row_of(all.tokens, index, all.draft_length, length),
          .parents = row_of(all.parents, index, all.draft_length, length),
          .sets = row_of(all.sets, index * all.draft_length, all.set_size, length * all.set_size),
          .logits = {static_cast<const std::byte*>(all.logits) + offset,
                     length * all.row_stride + n_vocab, all.type},
          .row_stride = all.row_stride,
          .masks = row_of(all.masks, first, all.mask_stride,
                          length * all.mask_stride + (n_vocab + 31) / 32),
          .mask_stride = all.mask_stride,
          .logprobs = all.logprobs,
          .draws = row_of(all.draws, first, 1, length + 1),
          .top = row_of(all.top, first, all.top_size, (length + 1) * all.top_size)};
}

class HostSlots {
 public:
  HostSlots(std::int32_t n_vocab, std::size_t n_slots, std::int32_t threads)
      : n_vocab_(n_vocab), sequences_(n_slots) {
    if (threads != 1) team_.emplace(n_vocab, SamplerOptions{.threads = threads});
  }

  void join(std::size_t slot, const Sequence& sequence) { sequences_.at(slot) = sequence; }
  void leave(std::size_t slot) { sequences_.at(slot).reset(); }
  Sequence& at(std::size_t slot) { return sequences_.at(slot).value(); }

  void roll_back(std::size_t slot, std::int32_t count) {
    at(slot).roll_back(std::min(count, static_cast<std::int32_t>(at(slot).history().size())));
  }

  void accept(const Dense<const Token>& tokens, const Dense<const std::int32_t>& slots) {
    for (std::size_t row = 0; row < tokens.size(); ++row) {
      const Token token = tokens.data()[row];
      Sequence* sequence = find(slots.data(), row);
      if (sequence != nullptr && token >= 0 && token < n_vocab_) sequence->accept(token);
    }
  }

  // The usual call, kept short. Returns the token, or minus the status.
  Token sample(std::size_t slot, const Input& logits, const Input& mask) {
    const Rows row = rows_of("logits", logits, Memory::host);
    if (row.count != 1) {
      throw Error("logits: a Sampler takes one row, not " + std::to_string(row.count));
    }
    const Logits elements(row.data, row.width, logits_type(logits));
    const Rows words = mask_rows(mask, 1, n_vocab_, Memory::host);

    const nb::gil_scoped_release released;
    const Draw draw = sampler().sample(
        at(slot), elements, {.mask = {static_cast<const std::uint32_t*>(words.data), words.width}});
    return draw.status == Status::ok ? draw.token : -static_cast<Token>(draw.status);
  }

  // The same for a batch.
  auto sample_rows(const Input& logits, const Input& masks) {
    Step rows = step_of(n_vocab_, Memory::host, logits, masks);
    const auto count = static_cast<std::size_t>(rows.arguments.n_rows);
    if (count > sequences_.size()) throw Error("logits: there are more rows than slots");
    auto* tokens = rows.arguments.tokens = new Token[count];
    const nb::capsule owner(tokens,
                            [](void* data) noexcept { delete[] static_cast<Token*>(data); });
    {
      const nb::gil_scoped_release released;
      step(rows);
    }
    return nb::ndarray<nb::numpy, Token>(tokens, {count}, owner);
  }

  void step(const Step& step) {
    const DeviceStep& all = step.arguments;
    std::vector<BatchRow> rows;
    std::vector<std::int32_t> places;
    rows.reserve(all.n_rows);
    places.reserve(all.n_rows);
    const auto report = [&](std::int32_t row, const Draw& draw) {
      if (all.tokens != nullptr) all.tokens[row] = draw.token;
      if (all.draws != nullptr) all.draws[row] = draw;
    };
    for (std::int32_t row = 0; row < all.n_rows; ++row) {
      if (Sequence* sequence = find(all.slots, row)) {
        rows.push_back(batch_row(step, row, sequence));
        places.push_back(row);
      } else {
        report(row, {Status::no_sequence});
      }
    }
    if (step.n_drafted) {
      propose(sampler(), rows, *step.n_drafted);
    } else if (all.accept) {
      sampler().sample(rows);
    } else {
      sampler().draw(rows);
    }
    for (std::size_t i = 0; i < rows.size(); ++i) report(places[i], rows[i].result);
  }

  void verify(const Drafts& round) {
    const DeviceDrafts& all = round.arguments;
    const std::int64_t n_outputs = all.draft_length + 1;
    refuse_shared_rows(all, all.n_sequences * n_outputs);
    std::fill_n(all.verdicts, all.n_sequences, Verdict{Status::no_sequence});
    std::fill_n(all.new_tokens, all.n_sequences * n_outputs, kNoToken);
    std::vector<Draft> drafts;
    std::vector<std::int32_t> places;
    for (std::int32_t index = 0; index < all.n_sequences; ++index) {
      if (Sequence* sequence = find(all.slots, index)) {
        drafts.push_back(draft_of(all, index, sequence));
        places.push_back(index);
      }
    }
    tokendraw::verify(sampler(), drafts, round.mode);
    for (std::size_t i = 0; i < drafts.size(); ++i) {
      const Verdict& verdict = all.verdicts[places[i]] = drafts[i].result;
      const std::size_t count = verdict.n_accepted + (verdict.status == Status::ok ? 1 : 0);
      std::ranges::copy(drafts[i].sequence->history().last(count),
                        all.new_tokens + places[i] * n_outputs);
    }
  }

 private:
  // Without a team, all the sequences of the calling thread share one scratch memory.
  Sampler& sampler() {
    if (team_) return *team_;
    thread_local std::optional<Sampler> shared;
    if (!shared || shared->n_vocab() < n_vocab_) shared.emplace(n_vocab_);
    return *shared;
  }

  Sequence* find(const std::int32_t* slots, std::size_t row) {
    const std::size_t slot = slots != nullptr ? static_cast<std::size_t>(slots[row]) : row;
    return slot < sequences_.size() && sequences_[slot] ? &*sequences_[slot] : nullptr;
  }

  std::int32_t n_vocab_;
  std::vector<std::optional<Sequence>> sequences_;
  std::optional<Sampler> team_;
};

}  // namespace

void bind_host(nb::module_& module) {
  nb::class_<HostSlots>(module, "HostSlots")
      .def(nb::init<std::int32_t, std::size_t, std::int32_t>())
      .def("join", &HostSlots::join)
      .def("leave", &HostSlots::leave)
      .def("read", &HostSlots::at, nb::rv_policy::copy)
      .def("borrow", &HostSlots::at, nb::rv_policy::reference_internal)
      .def("roll_back", &HostSlots::roll_back)
      .def("accept", &HostSlots::accept, "tokens"_a.noconvert(), "slots"_a.noconvert().none())
      .def("sample", &HostSlots::sample, "slot"_a, "logits"_a.noconvert(),
           "mask"_a.noconvert().none())
      .def("sample_rows", &HostSlots::sample_rows, "logits"_a.noconvert(),
           "masks"_a.noconvert().none())
      .def("run", &HostSlots::step, nb::call_guard<nb::gil_scoped_release>())
      .def("run", &HostSlots::verify, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tokendraw::python
