// A DeviceSampler whose histories grow as they do on the host.
#include <algorithm>
#include <limits>

#include "drafts.h"
#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using Scratch = Dense<std::uint8_t>;

constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();
constexpr std::int32_t kLeastGrowth = kMaxDraft + 1;

std::int32_t room_in(const Sequence& sequence) {
  return sequence.capacity() - static_cast<std::int32_t>(sequence.history().size());
}

// A sequence reserves what its history has needed.
void make_room(Sequence& sequence) {
  const std::int32_t wanted =
      std::min(kLeastGrowth, kMaxHistory - static_cast<std::int32_t>(sequence.history().size()));
  if (room_in(sequence) >= wanted) return;
  sequence.accept(std::vector<Token>(wanted));
  sequence.roll_back(wanted);
}

class DeviceSlots {
 public:
  DeviceSlots(std::int32_t n_vocab, std::int32_t n_slots, bool emulated)
      : device_(n_vocab, n_slots, {emulated ? Backend::cuda_emulated : Backend::cuda}),
        full_at_(n_slots, kNever) {}

  void use_stream(std::uintptr_t handle) {
    stream_ = reinterpret_cast<Stream>(handle);  // NOLINT(performance-no-int-to-ptr)
  }

  void join(std::int32_t slot, const Sequence& sequence) {
    if (sequence.capacity() == 0) return join_with_room(slot, sequence);
    device_.join(slot, sequence, stream_);
    full_at_[slot] = clock_ + room_in(sequence);
    first_full_ = std::min(first_full_, full_at_[slot]);
  }
  void leave(std::int32_t slot) {
    device_.leave(slot, stream_);
    full_at_[slot] = kNever;
  }
  Sequence read(std::int32_t slot) { return device_.read(slot, stream_); }
  void roll_back(std::int32_t slot, std::int32_t count) { device_.roll_back(slot, count, stream_); }

  void accept(const Dense<const Token>& tokens, const Dense<const std::int32_t>& slots) {
    advance(1);
    device_.accept(tokens.data(), slots.data(), static_cast<std::int32_t>(tokens.size()), stream_);
  }

  [[nodiscard]] std::size_t scratch_for_step(const Step& step) const {
    return device_.scratch_bytes(step.arguments.n_rows);
  }
  [[nodiscard]] std::size_t scratch_for_drafts(const Drafts& round) const {
    return verify_scratch_bytes(device_.n_vocab(), round.arguments.n_sequences);
  }

  void step(const Step& step, const Scratch& scratch) {
    refuse_shared_rows(step.arguments, step.arguments.n_rows);
    // One token ahead even for a draw, since growing forgets which token was drawn.
    grow_for(1);
    clock_ += step.arguments.accept ? 1 : 0;
    if (step.n_drafted)
      return propose(device_, completed(step.arguments, scratch), *step.n_drafted);
    device_.step(completed(step.arguments, scratch));
  }

  void verify(const Drafts& round, const Scratch& scratch) {
    const std::int32_t n_outputs = round.arguments.draft_length + 1;
    refuse_shared_rows(round.arguments, std::int64_t{n_outputs} * round.arguments.n_sequences);
    advance(n_outputs);
    tokendraw::verify(device_, completed(round.arguments, scratch), round.mode);
  }

 private:
  template <class Arguments>
  [[nodiscard]] Arguments completed(Arguments arguments, const Scratch& scratch) const {
    arguments.scratch = scratch.data();
    arguments.scratch_bytes = scratch.size();
    arguments.stream = stream_;
    return arguments;
  }

  void join_with_room(std::int32_t slot, Sequence sequence) {
    make_room(sequence);
    join(slot, sequence);
  }

  // Waits for the stream only where a history could have become full.
  void grow_for(std::int32_t count) {
    if (clock_ + count <= first_full_) return;
    for (std::int32_t slot = 0; slot < device_.n_slots(); ++slot) {
      if (clock_ + count > full_at_[slot]) join_with_room(slot, read(slot));
    }
    first_full_ = std::ranges::min(full_at_);
  }
  void advance(std::int32_t count) {
    grow_for(count);
    clock_ += count;
  }

  DeviceSampler device_;
  Stream stream_ = nullptr;
  // The most tokens that any slot can have accepted, and its value when each slot could be full.
  std::int64_t clock_ = 0;
  std::vector<std::int64_t> full_at_;
  std::int64_t first_full_ = kNever;
};

}  // namespace

void bind_device(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<DeviceSlots>(module, "DeviceSlots")
      .def(nb::init<std::int32_t, std::int32_t, bool>())
      .def("use_stream", &DeviceSlots::use_stream)
      .def("join", &DeviceSlots::join, released)
      .def("leave", &DeviceSlots::leave)
      .def("read", &DeviceSlots::read, released)
      .def("roll_back", &DeviceSlots::roll_back)
      .def("accept", &DeviceSlots::accept, "tokens"_a.noconvert(), "slots"_a.noconvert().none(),
           released)
      .def("scratch_bytes", &DeviceSlots::scratch_for_step)
      .def("scratch_bytes", &DeviceSlots::scratch_for_drafts)
      .def("run", &DeviceSlots::step, "work"_a, "scratch"_a.noconvert(), released)
      .def("run", &DeviceSlots::verify, "work"_a, "scratch"_a.noconvert(), released);
}

}  // namespace tokendraw::python
