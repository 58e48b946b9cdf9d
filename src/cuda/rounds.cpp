#include "cuda/device.h"
#include "cuda/staging.h"
#include "speculate/drafts.h"

namespace tokendraw::cuda {
namespace {

// The steps' own scratch comes first.
void place_rounds(Arena& arena, RoundLaunch& launch, i32 n_vocab, i32 n_sequences) {
  arena.take<std::byte>(static_cast<i64>(Device::scratch_bytes(n_vocab, n_sequences)));
  launch.progress = arena.take<Progress>(n_sequences);
  launch.orders = arena.take<Order>(n_sequences);
  launch.draws = arena.take<Draw>(n_sequences);
}

DeviceDrafts place_draft(Arena& arena, const Draft& draft, const DraftView& view, i32 n_vocab) {
  const i64 n_rows = view.size + 1;
  DeviceDrafts placed{.n_sequences = 1,
                      .draft_length = view.size,
                      .set_size = view.set_size,
                      .type = draft.logits.type,
                      .logprobs = draft.logprobs,
                      .top_size = static_cast<i32>(std::ssize(draft.top) / n_rows),
                      .scratch_bytes = Device::verify_scratch_bytes(n_vocab, 1)};
  placed.scratch = arena.take<std::byte>(static_cast<i64>(placed.scratch_bytes));
  placed.tokens = arena.take<Token>(view.size);
  placed.parents = arena.take<i32>(view.parents != nullptr ? view.size : 0);
  placed.sets = arena.take<Candidate>(i64{view.size} * view.set_size);
  placed.masks = arena.take<u32>(draft.masks.empty() ? 0 : n_rows * ceil_div(n_vocab, 32));
  placed.verdicts = arena.take<Verdict>(1);
  placed.draws = arena.take<Draw>(n_rows);
  placed.top = arena.take<Candidate>(std::ssize(draft.top));
  placed.logits = arena.take<std::byte>(n_rows * n_vocab * static_cast<i64>(size_of(placed.type)));
  return placed;
}

}  // namespace

std::size_t Device::verify_scratch_bytes(i32 n_vocab, i32 n_sequences) {
  Arena measure;
  RoundLaunch launch;
  place_rounds(measure, launch, n_vocab, n_sequences);
  return measure.size();
}

void Device::verify(const DeviceDrafts& drafts, Verification mode, i32 n_vocab) {
  RoundLaunch rounds{.drafts = drafts, .mode = mode, .slots = slots_};
  Arena arena(static_cast<std::byte*>(drafts.scratch));
  place_rounds(arena, rounds, n_vocab, drafts.n_sequences);
  StepLaunch steps = launch_of(step_for(drafts), n_vocab);
  steps.orders = rounds.orders;
  steps.token_only &= mode == Verification::shared_noise;
  steps.step.draws = rounds.draws;

  launch_rows(rounds, drafts.n_sequences, drafts.stream);
  rounds.begins = false;
  for (i32 i = 0; i < Round<>::most_steps(mode, drafts.draft_length); ++i) {
    launch_rows(steps, drafts.n_sequences, drafts.stream);
    launch_rows(rounds, drafts.n_sequences, drafts.stream);
  }
}

Verdict Staging::verify(const Draft& draft, Verification mode) {
  const i32 n_vocab = draft.sequence->request().n_vocab();
  const DraftView view = view_of(draft, mode);
  Runtime& runtime = device_.runtime();
  Arena measure;
  place_draft(measure, draft, view, n_vocab);
  memory_.release(nullptr);
  memory_ = DeviceMemory(runtime, measure.size(), nullptr);
  Arena arena(memory_.data());
  const DeviceDrafts placed = place_draft(arena, draft, view, n_vocab);

  const auto send = [&]<class T>(const T* device, i64 offset, const T* host, i64 count) {
    if (device == nullptr) return;
    runtime.upload(const_cast<T*>(device) + offset, host,
                   sizeof(T) * static_cast<std::size_t>(count), nullptr);
  };
  send(placed.tokens, 0, view.tokens, view.size);
  send(placed.parents, 0, view.parents, view.size);
  send(placed.sets, 0, view.sets, i64{view.size} * view.set_size);
  const HostRows rows(draft);
  const i64 row_bytes = n_vocab * static_cast<i64>(size_of(placed.type));
  const i64 words = ceil_div(n_vocab, 32);
  for (i32 row = 0; row <= view.size; ++row) {
    send(static_cast<const std::byte*>(placed.logits), row * row_bytes,
         static_cast<const std::byte*>(rows.logits(row).data), row_bytes);
    send(placed.masks, row * words, rows.mask(row), words);
  }
  device_.join(0, *draft.sequence, nullptr);
  device_.verify(placed, mode, n_vocab);
  device_.read(0, *draft.sequence, nullptr);

  Verdict verdict;
  runtime.download(&verdict, placed.verdicts, sizeof(verdict), nullptr);
  for (i32 i = 0; i < verdict.n_accepted + (verdict.status == Status::ok ? 1 : 0); ++i) {
    Draw draw;
    runtime.download(&draw, placed.draws + i, sizeof(draw), nullptr);
    if (!draft.draws.empty()) draft.draws[static_cast<std::size_t>(i)] = draw;
    if (draw.n_top == 0) continue;
    runtime.download(rows.top(i).data(), placed.top + i64{i} * placed.top_size,
                     sizeof(Candidate) * static_cast<std::size_t>(draw.n_top), nullptr);
  }
  return verdict;
}

}  // namespace tokendraw::cuda
