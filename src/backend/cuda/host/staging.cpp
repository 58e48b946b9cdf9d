#include "backend/cuda/host/staging.h"

#include <vector>

namespace tokendraw::cuda {
namespace {

// Empty for a row that is dense already.
std::vector<float> dense(const Logits& given, i32 n_vocab) {
  if (given.ids == nullptr && given.stride == 1) return {};
  std::vector<float> row(n_vocab, -kInfinity);
  for (i64 i = 0; std::cmp_less(i, given.size); ++i) {
    const i64 id = given.ids != nullptr ? given.ids[i * given.stride] : i;
    const float logit = element(given.data, given.type, i * given.stride);
    if (id >= 0 && id < n_vocab && logit != -kInfinity) row[id] = logit;
  }
  return row;
}

// Device copies of a call's arrays. Each keeps its offset from 16 bytes and ends an allocation, so
// that the kernels meet the caller's alignment and a sanitizer sees a read past the end.
class Copies {
 public:
  explicit Copies(Runtime& runtime) : runtime_(&runtime) {}

  void* scratch(std::size_t bytes) {
    return memory_.emplace_back(*runtime_, bytes, nullptr).data();
  }

  // Points the array at its copy, or at nothing where it is empty. `finish` copies back those that
  // are not const. The elements of a void array are bytes.
  template <class T>
  void add(T*& array, i64 count) {
    T* host = std::exchange(array, nullptr);
    if (host == nullptr || count == 0) return;
    const std::size_t bytes = count * sizeof(std::conditional_t<std::is_void_v<T>, char, T>);
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(host) % 16;
    void* copy = static_cast<std::byte*>(scratch(offset + bytes)) + offset;
    runtime_->upload(copy, host, bytes, nullptr);
    if constexpr (!std::is_const_v<T>) outputs_.push_back({host, copy, bytes});
    array = static_cast<T*>(copy);
  }

  void finish() {
    for (const auto& [host, copy, bytes] : outputs_) runtime_->download(host, copy, bytes, nullptr);
  }

 private:
  struct Output {
    void* host;
    const void* copy;
    std::size_t bytes;
  };

  Runtime* runtime_;
  std::vector<DeviceMemory> memory_;
  std::vector<Output> outputs_;
};

}  // namespace

Draw Staging::draw(Sequence& sequence, const Logits& logits, const DrawOptions& options,
                   const Trial* proposal) {
  const i32 n_vocab = sequence.request().n_vocab();
  const std::vector<float> copy = dense(logits, n_vocab);
  const Logits row = copy.empty() ? logits : Logits(copy);
  const auto entries = [&](std::span<Candidate> out) {
    return static_cast<i32>(lesser<i64>(std::ssize(out), n_vocab));
  };
  if (proposal != nullptr) std::ranges::fill(options.kept, padding());
  Draw result;
  BatchStep step{
      .logits = row.data,
      .type = row.type,
      .n_rows = 1,
      .masks = options.mask.data(),
      .accept = false,
      .attempt = options.attempt,
      .first_stage = options.first_stage,
      .last_stage = options.last_stage,
      .logprobs = options.logprobs,
      .draws = &result,
      .top = options.top.data(),
      .top_size = entries(options.top),
      .kept = options.kept.data(),
      .kept_size = entries(options.kept),
      .processed = options.processed.data(),
      .mask_words = static_cast<i32>(lesser<i64>(std::ssize(options.mask), mask_words(n_vocab)))};
  Copies copies(device_.runtime());
  copies.add(step.logits, n_vocab * static_cast<i64>(size_of(row.type)));
  copies.add(step.masks, step.mask_words);
  copies.add(step.draws, 1);
  copies.add(step.top, step.top_size);
  copies.add(step.kept, step.kept_size);
  copies.add(step.processed, options.processed.empty() ? 0 : n_vocab);
  step.scratch = copies.scratch(Device::scratch_bytes(n_vocab, 1));

  if (sequence.capacity() == 0) sequence.impl().reserve(1);
  device_.upload(0, sequence, /*grows=*/false, nullptr);
  device_.step(step, proposal);
  device_.download(0, sequence, nullptr);
  copies.finish();
  return result;
}

void Staging::verify(Sequence& sequence, BatchDrafts drafts, Verification mode) {
  const i32 n_vocab = sequence.request().n_vocab();
  const BatchStep step = completed(step_for(drafts), n_vocab);
  const i64 length = drafts.draft_length;
  Copies copies(device_.runtime());
  copies.add(drafts.tokens, length);
  copies.add(drafts.parents, length);
  copies.add(drafts.sets, length * drafts.set_size);
  copies.add(drafts.logits,
             (length * step.row_stride + n_vocab) * static_cast<i64>(size_of(step.type)));
  copies.add(drafts.masks,
             length * step.mask_stride + lesser(step.mask_words, mask_words(n_vocab)));
  copies.add(drafts.verdicts, 1);
  copies.add(drafts.draws, length + 1);
  copies.add(drafts.top, (length + 1) * step.top_size);
  drafts.scratch = copies.scratch(Device::verify_scratch_bytes(n_vocab, 1));

  device_.upload(0, sequence, /*grows=*/false, nullptr);
  device_.verify(drafts, mode);
  device_.download(0, sequence, nullptr);
  copies.finish();
}

}  // namespace tokendraw::cuda
