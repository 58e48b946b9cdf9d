#include "cuda/staging.h"

#include <vector>

namespace tokendraw::cuda {
namespace {

std::vector<float> dense(const Logits& sparse, i32 n_vocab) {
  std::vector<float> row(static_cast<std::size_t>(n_vocab), -kInfinity);
  for (std::size_t i = 0; i < sparse.size; ++i) {
    row[static_cast<std::size_t>(sparse.ids[i])] =
        element(sparse.data, sparse.type, static_cast<i64>(i));
  }
  return row;
}

// The row keeps its offset from 16 bytes, and ends the memory, so a sanitizer sees a read past it.
DeviceStep place(Arena& arena, const Logits& logits, const DrawOptions& options, i32 n_vocab,
                 std::size_t& size) {
  const auto entries = [&](std::span<Candidate> out) {
    return static_cast<i32>(lesser(std::ssize(out), std::ptrdiff_t{n_vocab}));
  };
  DeviceStep step{.type = logits.type,
                  .n_rows = 1,
                  .accept = false,
                  .attempt = options.attempt,
                  .first_stage = options.first_stage,
                  .last_stage = options.last_stage,
                  .logprobs = options.logprobs,
                  .top_size = entries(options.top),
                  .kept_size = entries(options.kept),
                  .scratch_bytes = Device::scratch_bytes(n_vocab, 1)};
  step.scratch = arena.take<std::byte>(static_cast<i64>(step.scratch_bytes));
  step.masks = arena.take<u32>(options.mask.empty() ? 0 : ceil_div(n_vocab, 32));
  step.draws = arena.take<Draw>(1);
  step.top = arena.take<Candidate>(step.top_size);
  step.kept = arena.take<Candidate>(step.kept_size);
  step.processed = arena.take<float>(options.processed.empty() ? 0 : n_vocab);
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(logits.data) % 16;
  size = arena.size() + offset + size_of(logits.type) * static_cast<std::size_t>(n_vocab);
  if (const std::byte* row = arena.take<std::byte>(1)) step.logits = row + offset;
  return step;
}

}  // namespace

Draw Staging::draw(Sequence& sequence, const Logits& logits, const DrawOptions& options,
                   const Trial* proposal) {
  const i32 n_vocab = sequence.request().n_vocab();
  const std::vector<float> scattered =
      logits.ids != nullptr ? dense(logits, n_vocab) : std::vector<float>();
  const Logits row = logits.ids != nullptr ? Logits(scattered) : logits;
  Runtime& runtime = device_.runtime();
  std::size_t size = 0;
  Arena measure;
  place(measure, row, options, n_vocab, size);
  if (size != memory_.size()) {
    memory_.release(nullptr);
    memory_ = DeviceMemory(runtime, size, nullptr);
  }
  Arena arena(memory_.data());
  const DeviceStep step = place(arena, row, options, n_vocab, size);

  const auto count = static_cast<std::size_t>(n_vocab);
  runtime.upload(const_cast<void*>(step.logits), row.data, count * size_of(row.type), nullptr);
  if (step.masks != nullptr) {
    runtime.upload(const_cast<u32*>(step.masks), options.mask.data(),
                   ceil_div(count, std::size_t{32}) * sizeof(u32), nullptr);
  }
  if (sequence.capacity() == 0) sequence.impl().reserve(1);
  device_.join(0, sequence, nullptr);
  device_.step(step, n_vocab, proposal);
  device_.read(0, sequence, nullptr);

  const auto fetch = [&]<class T>(T* host, const T* device, i32 entries) {
    if (entries > 0)
      runtime.download(host, device, sizeof(T) * static_cast<std::size_t>(entries), nullptr);
  };
  Draw result;
  fetch(&result, step.draws, 1);
  fetch(options.top.data(), step.top, result.n_top);
  if (proposal != nullptr) std::ranges::fill(options.kept, padding());
  fetch(options.kept.data(), step.kept, lesser(result.n_kept, step.kept_size));
  fetch(options.processed.data(), step.processed, step.processed != nullptr ? n_vocab : 0);
  return result;
}

}  // namespace tokendraw::cuda
