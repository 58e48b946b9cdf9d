#include "cuda/device.h"

namespace tokendraw::cuda {
namespace {

struct Table {
  Slot* slots;
  u32* arrivals;

  Table(Arena& arena, i32 n_slots)
      : slots(arena.take<Slot>(n_slots)), arrivals(arena.take<u32>(kMostRowsAtOnce)) {}
};

i64 words_in(const std::vector<i32>* words) { return words != nullptr ? std::ssize(*words) : 0; }

}  // namespace

SlotArrays::SlotArrays(Arena& arena, SequenceState& state, const Request::Impl& request) {
  state.place(arena, request.needs);
  const i64 padded_vocabulary = i64{ceil_div(request.needs.n_vocab, kGroupSize)} * kGroupSize;
  pool = arena.take<i32>(words_in(&request.pool));
  breakers = arena.take<i32>(words_in(request.breakers.get()));
  spare = arena.take<u32>(request.needs_spare ? padded_vocabulary : 0);
}

std::size_t Device::table_bytes(i32 n_slots) {
  Arena measure;
  [[maybe_unused]] const Table table(measure, n_slots);
  return measure.size();
}

std::size_t Device::sequence_bytes(const Request& request, i32 capacity) {
  Arena measure;
  SequenceState state;
  state.capacity = capacity;
  [[maybe_unused]] const SlotArrays arrays(measure, state, request.impl());
  return measure.size();
}

std::size_t Device::scratch_bytes(i32 n_vocab, i32 n_rows) {
  return RowLayout::of(n_vocab).row_bytes *
         static_cast<std::size_t>(lesser(n_rows, kMostRowsAtOnce));
}

std::size_t Device::host_bytes(i32 n_slots) {
  return sizeof(decltype(residents_)::value_type) * static_cast<std::size_t>(n_slots);
}

Device::Device(i32 n_slots, const DeviceOptions& options)
    : runtime_(options.backend == Backend::cuda ? hardware_runtime() : emulated_runtime()),
      forced_parts_(options.blocks_per_row),
      table_(*runtime_, table_bytes(n_slots), nullptr),
      residents_(static_cast<std::size_t>(n_slots)) {
  Arena arena(table_.data());
  const Table table(arena, n_slots);
  slots_ = {table.slots, n_slots};
  arrivals_ = table.arrivals;
  runtime_->zero(table_.data(), table_.size(), nullptr);
  // Waits, since later calls may come on any stream.
  u32 unused = 0;
  runtime_->download(&unused, arrivals_, sizeof(unused), nullptr);
}

void Device::join(i32 slot, const Sequence& sequence, Stream stream) {
  const Sequence::Impl& host = sequence.impl();
  const Request::Impl& request = host.request.impl();
  DeviceMemory memory(*runtime_, sequence_bytes(host.request, host.state.capacity), stream);
  Slot made{host.state, nullptr, QuickPlan::of(request.program), request.program};
  // The copy picks its own seed, since a kernel cannot.
  if (!host.has_seed) made.state.seed = random_seed();
  Arena arena(memory.data());
  const SlotArrays arrays(arena, made.state, request);
  made.spare = arrays.spare;
  made.program.pool = arrays.pool;
  made.program.breakers = BreakerTable(arrays.breakers);

  host.state.each_live_range([&](std::size_t offset, std::size_t bytes) {
    runtime_->upload(memory.data() + offset, host.memory.data() + offset, bytes, stream);
  });
  made.state.reset_tables_in_full([&](std::size_t offset, std::size_t bytes) {
    runtime_->zero(memory.data() + offset, bytes, stream);
  });
  const auto upload_words = [&](i32* to, const std::vector<i32>* words) {
    if (to != nullptr) runtime_->upload(to, words->data(), words->size() * sizeof(i32), stream);
  };
  upload_words(arrays.pool, &request.pool);
  upload_words(arrays.breakers, request.breakers.get());
  runtime_->upload(slots_.table + slot, &made, sizeof(made), stream);
  evict(slot, stream);
  const bool weighs = made.quick.read_scale > 0;
  resident(slot) = Resident{host.request, host.state.capacity, weighs, std::move(memory)};
  n_weighing_ += weighs ? 1 : 0;
}

void Device::evict(i32 slot, Stream stream) {
  auto& old = resident(slot);
  if (!old) return;
  old->memory.release(stream);
  n_weighing_ -= old->weighs ? 1 : 0;
  old.reset();
}

void Device::leave(i32 slot, Stream stream) {
  if (is_empty(slot)) return;
  runtime_->zero(slots_.table + slot, sizeof(Slot), stream);
  evict(slot, stream);
}

bool Device::is_empty(i32 slot) const { return !residents_[static_cast<std::size_t>(slot)]; }

Sequence Device::read(i32 slot, Stream stream) {
  const Resident& from = resident(slot).value();  // NOLINT(bugprone-unchecked-optional-access)
  Sequence sequence(from.request, {.capacity = from.capacity, .seed = 0});
  read(slot, sequence, stream);
  return sequence;
}

void Device::read(i32 slot, Sequence& sequence, Stream stream) {
  Sequence::Impl& host = sequence.impl();
  SequenceState state;
  runtime_->download(&state, &slots_.table[slot].state, sizeof(state), stream);
  const auto* device = reinterpret_cast<const std::byte*>(state.history.tokens);
  Arena arena(host.memory.data());
  state.place(arena, host.request.impl().needs);
  state.overflowed = false;
  state.each_live_range([&](std::size_t offset, std::size_t bytes) {
    runtime_->download(host.memory.data() + offset, device + offset, bytes, stream);
  });
  host.state = state;
}

Shape Device::shape_for(i32 n_vocab, DType type, i32 n_rows) const {
  const Limits limits = runtime_->limits();
  Shape shape;
  const i32 most =
      lesser(ceil_div(n_vocab * static_cast<i32>(size_of(type)), limits.least_share), kMostParts);
  for (i32 parts = 2; parts <= most; ++parts) {
    if (n_rows <= limits.rows_at_once[static_cast<std::size_t>(parts)]) shape.parts = parts;
  }
  if (forced_parts_ > 0) shape.parts = forced_parts_;

  const u32 with_groups = shape.shared_bytes + RowLayout::of(n_vocab).overlay;
  shape.groups_in_shared = with_groups <= limits.shared_bytes;
  if (shape.groups_in_shared) shape.shared_bytes = with_groups;
  shape.clustered = limits.has_clusters && shape.parts > 1 && shape.groups_in_shared;
  return shape;
}

StepLaunch Device::launch_of(const DeviceStep& step, i32 n_vocab) const {
  StepLaunch launch{.logits = static_cast<const std::byte*>(step.logits),
                    .masks = step.masks,
                    .row_slots = step.slots,
                    .n_vocab = n_vocab,
                    .type = step.type,
                    .shape = shape_for(n_vocab, step.type, step.n_rows),
                    .slots = slots_,
                    .layout = RowLayout::of(n_vocab),
                    .arrivals = arrivals_,
                    .step = step};
  DeviceStep& filled = launch.step;
  if (filled.row_stride == 0) filled.row_stride = n_vocab;
  if (filled.mask_stride == 0) filled.mask_stride = ceil_div(n_vocab, 32);
  if (filled.processed_stride == 0) filled.processed_stride = n_vocab;
  if (filled.top == nullptr) filled.top_size = 0;
  if (filled.kept == nullptr) filled.kept_size = 0;
  launch.row_bytes = filled.row_stride * static_cast<i64>(size_of(step.type));
  launch.share = ceil_div(ceil_div(n_vocab, kGroupSize), 4 * launch.shape.parts) * 4;
  launch.token_only = step.first_stage == 0 && step.last_stage >= Program::kMostStages &&
                      step.logprobs == LogProbs::none && filled.kept_size == 0 &&
                      step.processed == nullptr;
  launch.may_weigh = launch.token_only && launch.shape.groups_in_shared && n_weighing_ > 0;
  return launch;
}

void Device::step(const DeviceStep& step, i32 n_vocab, const Trial* proposal) {
  StepLaunch launch = launch_of(step, n_vocab);
  launch.proposes = proposal != nullptr;
  if (launch.proposes) launch.proposal = *proposal;
  launch_rows(launch, step.n_rows, step.stream);
}

void Device::amend(AmendLaunch launch, i32 n_rows, Stream stream) {
  launch.slots = slots_;
  launch_rows(launch, n_rows, stream);
}

}  // namespace tokendraw::cuda
