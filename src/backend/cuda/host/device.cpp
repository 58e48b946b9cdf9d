// Moves sequences to and from a device, and grows them there.
#include "backend/cuda/host/device.h"

namespace tokendraw::cuda {
namespace {

// A history that may grow joins with room for at least this many tokens, and as many that it can
// forget.
constexpr i32 kLeastRoom = 2048;

struct Table {
  Slot* slots;
  u32* arrivals;

  Table(Arena& arena, i32 n_slots)
      : slots(arena.take<Slot>(n_slots)), arrivals(arena.take<u32>(kMostRowsAtOnce)) {}
};

i64 words_in(const std::vector<i32>* words) { return words != nullptr ? std::ssize(*words) : 0; }

// A sequence's block of device memory. The state's arrays come first, as they lie on the host.
struct SlotArrays {
  i32* pools[kPhases] = {};
  i32* breakers[kPhases] = {};
  Phase* phases;
  u32* spare;

  SlotArrays(Arena& arena, SequenceState& state, const Request& request) {
    const Request::Impl& first = request.impl();
    state.place(arena, first.needs);
    for (i32 phase = 0; phase < n_phases(request); ++phase) {
      const Request::Impl& own = in_phase(request, phase);
      pools[phase] = arena.take<i32>(words_in(&own.pool));
      breakers[phase] = arena.take<i32>(words_in(own.breakers.get()));
    }
    phases = arena.take<Phase>(first.post_thinking ? kPhases : 0);
    spare = arena.take<u32>(first.needs_spare ? spare_words(first.needs.n_vocab) : 0);
  }
};

void require_replayable(const Request& request, bool capacity_was_given) {
  const std::string_view reader = request.impl().whole_history_reader;
  if (reader.empty() || capacity_was_given) return;
  throw Error("capacity: " + std::string(reader) +
              " reads the whole history, which cannot grow while a graph is replayed; give the "
              "sequence a capacity, or the stage a window if it has one");
}

// Tokens to reserve so that `count` more fit, and a full history can forget some.
std::size_t room_for(const Sequence& sequence, i32 count) {
  const SequenceState& state = sequence.impl().state;
  const i32 read = state.reach < kMaxHistory ? state.reach : 0;
  const i32 wanted = greater(state.history.length, read) + greater(count, kLeastRoom);
  return static_cast<std::size_t>(lesser(wanted, kMaxHistory) - state.history.length);
}

}  // namespace

std::size_t Device::table_bytes(i32 n_slots) {
  Arena measure;
  [[maybe_unused]] const Table table(measure, n_slots);
  return measure.size();
}

std::size_t Device::sequence_bytes(const Request& request, i32 capacity) {
  Arena measure;
  SequenceState state;
  state.capacity = capacity;
  [[maybe_unused]] const SlotArrays arrays(measure, state, request);
  return measure.size();
}

std::size_t Device::shared_bytes(const Request& request) {
  const std::array all = text_words_of(request);
  std::size_t bytes = 0;
  for (const Words& words : all) {
    if (words && &words == &*std::ranges::find(all, words)) bytes += words->size() * sizeof(i32);
  }
  return bytes;
}

std::size_t Device::host_bytes(i32 n_slots) {
  return sizeof(Device) + sizeof(decltype(residents_)::value_type) * n_slots;
}

Device::Device(i32 n_vocab, i32 n_slots, const BatchOptions& options)
    : runtime_(options.backend == Backend::cuda ? hardware_runtime() : emulated_runtime()),
      n_vocab_(n_vocab),
      options_(options),
      residents_(n_slots),
      table_(*runtime_, table_bytes(n_slots)) {
  Arena arena(table_.data());
  const Table table(arena, n_slots);
  slots_ = {table.slots, n_slots};
  arrivals_ = table.arrivals;
  runtime_->zero(table_.data(), table_.size(), nullptr);
  // Later calls may come on any stream.
  runtime_->wait(nullptr);
}

void Device::join(i32 slot, const Sequence& sequence, Stream stream) {
  const bool was_given = sequence.impl().capacity_was_given;
  if (runtime_->is_capturing(stream))
    throw Error("join: a graph cannot capture it; join between replays");
  if (expects_replays_) require_replayable(sequence.request(), was_given);
  const bool grows = options_.always_grows || !was_given;
  const std::size_t room = grows ? room_for(sequence, 1) : 0;
  if (std::cmp_less_equal(sequence.history().size() + room, sequence.capacity())) {
    if (sequence.capacity() == 0) throw Error("capacity: on a device it must be at least 1");
    return upload(slot, sequence, grows, stream);
  }
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it changes through impl()
  Sequence roomier = sequence;
  roomier.impl().reserve(room);
  upload(slot, roomier, grows, stream);
}

Device::SharedTable* Device::find_table(const Words& words) {
  for (std::optional<Resident>& resident : residents_) {
    if (!resident) continue;
    auto* found = std::ranges::find(resident->tables, words, &SharedTable::words);
    if (found != resident->tables.end()) return found;
  }
  return nullptr;
}

Device::SharedTables Device::share_tables(const Request& request, Stream stream) {
  SharedTables tables;
  for (auto* table = tables.begin(); const Words& words : text_words_of(request)) {
    const SharedTable* known = std::ranges::find(tables.begin(), table, words, &SharedTable::words);
    if (words && known == table) known = find_table(words);
    table->words = words;
    if (known != nullptr) {
      table->address = known->address;
    } else {
      table->memory = DeviceMemory(*runtime_, words->size() * sizeof(i32), stream);
      table->address = reinterpret_cast<const i32*>(table->memory.data());
      runtime_->upload(table->memory.data(), words->data(), table->memory.size(), stream);
    }
    ++table;
  }
  return tables;
}

void Device::upload(i32 slot, const Sequence& sequence, bool grows, Stream stream) {
  const Sequence::Impl& host = sequence.impl();
  DeviceMemory memory(*runtime_, sequence_bytes(host.request, host.state.capacity), stream);
  Slot made{host.state};
  // The copy picks its own seed, since a kernel cannot.
  if (!host.has_seed) made.state.seed = random_seed();
  made.state.may_forget = grows;
  Arena arena(memory.data());
  const SlotArrays arrays(arena, made.state, host.request);

  host.state.each_live_range([&](std::size_t offset, std::size_t bytes) {
    runtime_->upload(memory.data() + offset, host.memory.data() + offset, bytes, stream);
  });
  made.state.reset_tables_in_full([&](std::size_t offset, std::size_t bytes) {
    runtime_->zero(memory.data() + offset, bytes, stream);
  });
  SharedTables shared = share_tables(host.request, stream);
  if (made.state.steering != nullptr) {
    std::array<const i32*, kTextTables> addresses{};
    std::ranges::transform(shared, addresses.begin(), &SharedTable::address);
    const TextTables tables = tables_at(addresses, host.request);
    runtime_->upload(&made.state.steering->tables, &tables, sizeof(tables), stream);
  }

  const auto upload_words = [&](i32* to, const std::vector<i32>* words) {
    if (to != nullptr) runtime_->upload(to, words->data(), words->size() * sizeof(i32), stream);
  };
  bool weighs = false;
  for (i32 phase = 0; phase < n_phases(host.request); ++phase) {
    const Request::Impl& request = in_phase(host.request, phase);
    upload_words(arrays.pools[phase], &request.pool);
    upload_words(arrays.breakers[phase], request.breakers.get());
    Phase copy{request.plan, request.program};
    copy.program.pool = arrays.pools[phase];
    copy.program.breakers = BreakerTable(arrays.breakers[phase]);
    weighs |= copy.plan.read_scale > 0;
    if (arrays.phases != nullptr) {
      // A row's other blocks may read this while the step changes the phase, so both must agree.
      copy.plan.opens_few = false;
      runtime_->upload(arrays.phases + phase, &copy, sizeof(copy), stream);
    }
    if (phase != host.state.phase()) continue;
    made.plan = copy.plan;
    made.program = copy.program;
  }
  made.spare = arrays.spare;
  made.phases = arrays.phases;
  made.phase = host.state.phase();
  made.is_steered = arrays.phases != nullptr || host.state.can_rewind();
  runtime_->upload(slots_.table + slot, &made, sizeof(made), stream);

  const i32 capacity = host.state.capacity;
  const i64 full_at =
      grows && capacity < kMaxHistory ? clock_ + capacity - host.state.history.length : kNever;
  replace(slot,
          Resident{host.request, capacity, host.capacity_was_given, host.can_rewind, weighs,
                   full_at, std::move(memory), std::move(shared)},
          stream);
  n_vocab_ = host.request.n_vocab();
  n_weighing_ += weighs ? 1 : 0;
  first_full_at_ = lesser(first_full_at_, full_at);
}

void Device::replace(i32 slot, std::optional<Resident> next, Stream stream) {
  std::optional<Resident> old = std::exchange(residents_[slot], std::move(next));
  if (!old) return;
  old->memory.release(stream);
  n_weighing_ -= old->weighs ? 1 : 0;
  for (SharedTable& table : old->tables) {
    SharedTable* heir = table.memory.data() != nullptr ? find_table(table.words) : nullptr;
    if (heir != nullptr) std::swap(heir->memory, table.memory);
    table.memory.release(stream);
  }
}

void Device::leave(i32 slot, Stream stream) {
  if (!residents_[slot]) return;
  runtime_->zero(slots_.table + slot, sizeof(Slot), stream);
  replace(slot, std::nullopt, stream);
}

const Request* Device::request_in(i32 slot) const {
  const std::optional<Resident>& resident = residents_[slot];
  return resident ? &resident->request : nullptr;
}

Sequence Device::read(i32 slot, Stream stream) {
  const Resident& from = residents_[slot].value();  // NOLINT(bugprone-unchecked-optional-access)
  Sequence sequence(from.request,
                    {.capacity = from.capacity, .seed = 0, .can_rewind = from.can_rewind});
  sequence.impl().capacity_was_given = from.capacity_was_given;
  download(slot, sequence, stream);
  if (sequence.impl().state.is_lost) {
    throw Error("slot: " + std::to_string(slot) +
                " was rolled back to tokens that it had forgotten");
  }
  return sequence;
}

void Device::download(i32 slot, Sequence& sequence, Stream stream) {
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
  if (state.steering != nullptr) state.steering->tables = tables_of(host.request);
  host.state = state;
}

void Device::expect_replays() {
  if (expects_replays_) return;
  for (const std::optional<Resident>& resident : residents_) {
    if (resident) require_replayable(resident->request, resident->capacity_was_given);
  }
  expects_replays_ = true;
}

void Device::make_room(i32 count, Stream stream) {
  if (runtime_->is_capturing(stream)) return expect_replays();
  if (clock_ + count > first_full_at_) {
    i64 first_full_at = kNever;
    for (i32 slot = 0; slot < slots_.count; ++slot) {
      std::optional<Resident>& resident = residents_[slot];
      if (!resident) continue;
      // Those that are nearly due go too, so that one wait serves them all.
      if (clock_ + count + kLeastRoom / 2 > resident->full_at) {
        SequenceState state;
        runtime_->download(&state, &slots_.table[slot].state, sizeof(state), stream);
        const i32 room = state.capacity - state.history.length;
        resident->full_at = state.is_full(false) ? kNever : clock_ + room;
        if (!state.is_full(false) && room < count + kLeastRoom) {
          Sequence sequence = read(slot, stream);
          sequence.impl().reserve(room_for(sequence, count + kLeastRoom));
          upload(slot, sequence, /*grows=*/true, stream);
        }
      }
      first_full_at = lesser(first_full_at, resident->full_at);
    }
    first_full_at_ = first_full_at;
  }
  clock_ += count;
}

}  // namespace tokendraw::cuda
