#include "api/batch_impl.h"
#include "api/checks.h"
#include "backend/cpu/slots.h"
#include "backend/cuda/host/device.h"

namespace tokendraw {
namespace {

constexpr i32 kMostSlots = 1 << 20;
constexpr i32 kMostRows = 1 << 24;

std::unique_ptr<SlotStore> make_store(i32 n_vocab, i32 n_slots, const BatchOptions& options) {
  if (options.backend > Backend::cuda_emulated) throw Error("backend: unknown back end");
  checked_threads(options.threads, 0);
  within("blocks_per_row", options.blocks_per_row, 0, cuda::kMostBlocksPerRow);
  if (options.backend != Backend::cpu)
    return std::make_unique<cuda::Device>(n_vocab, n_slots, options);
  return std::make_unique<cpu::Slots>(n_vocab, n_slots, options.threads);
}

i32 existing(const Batch& batch, i32 slot) { return within("slot", slot, 0, batch.n_slots() - 1); }

i32 occupied(const Batch& batch, i32 slot) {
  if (batch.holds(existing(batch, slot))) return slot;
  throw Error("slot: " + std::to_string(slot) + " holds no sequence");
}

void check(const Batch& batch, const BatchStep& step) {
  within("n_rows", step.n_rows, 0, kMostRows);
  check_logits(step.logits, step.n_rows > 0, step.type);
  check_options(step, step.top != nullptr && step.row_options == nullptr);
  if (step.ranks != nullptr && step.row_options == nullptr && step.logprobs == LogProbs::none)
    throw Error("ranks: set logprobs to raw or final");
  check_stride("row_stride", step.row_stride,
               check_head(step.head, batch.backend(), batch.n_vocab()));
  check_masks(step.mask_words, step.mask_stride, batch.n_vocab());
  check_stride("processed_stride", step.processed_stride, batch.n_vocab());
  within("top_size", step.top_size, 0, kMaxVocabulary);
  within("kept_size", step.kept_size, 0, kMaxVocabulary);
  require_aligned("top", step.top, alignof(Candidate));
  require_aligned("kept", step.kept, alignof(Candidate));
  require_aligned("scratch", step.scratch, 16);
  require_size("scratch", step.scratch != nullptr ? step.scratch_bytes : 0,
               batch.scratch_bytes(step.n_rows) + scratch_bytes_of(step.head, step.n_rows),
               "bytes");
}

}  // namespace

Batch::Batch(std::int32_t n_vocab, std::int32_t n_slots, const BatchOptions& options)
    : impl_(new Impl{within("n_vocab", n_vocab, 1, kMaxVocabulary),
                     within("n_slots", n_slots, 1, kMostSlots), options,
                     make_store(n_vocab, n_slots, options)}) {}

Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

void Batch::join(std::int32_t slot, const Sequence& sequence, Stream stream) {
  if (sequence.request().n_vocab() != n_vocab()) {
    throw Error("n_vocab: the sequence has " + std::to_string(sequence.request().n_vocab()) +
                " and the batch " + std::to_string(n_vocab()));
  }
  impl_->store->join(existing(*this, slot), sequence, stream);
  impl_->counted_top = false;
}

void Batch::leave(std::int32_t slot, Stream stream) {
  impl_->store->leave(existing(*this, slot), stream);
  impl_->counted_top = false;
}

bool Batch::holds(std::int32_t slot) const {
  return slot >= 0 && slot < n_slots() && impl_->store->request_in(slot) != nullptr;
}

Sequence Batch::read(std::int32_t slot, Stream stream) {
  return impl_->store->read(occupied(*this, slot), stream);
}

Sequence& Batch::sequence(std::int32_t slot) {
  if (backend() != Backend::cpu) throw Error("backend: a sequence on a device can only be read");
  return *static_cast<cpu::Slots&>(*impl_->store).find(occupied(*this, slot));
}

void Batch::step(const BatchStep& step) {
  check(*this, step);
  impl_->store->step(step, nullptr);
}

std::size_t Batch::scratch_bytes(std::int32_t n_rows) const {
  within("n_rows", n_rows, 0, kMostRows);
  return backend() == Backend::cpu ? 0 : cuda::Device::scratch_bytes(n_vocab(), n_rows);
}

void Batch::roll_back(std::int32_t slot, std::int32_t count, Stream stream) {
  impl_->store->roll_back(occupied(*this, slot), within("roll_back", count, 0, INT32_MAX), stream);
}

void Batch::accept(const Token* tokens, const std::int32_t* slots, std::int32_t n_rows,
                   Stream stream) {
  if (tokens == nullptr && n_rows > 0) throw Error("accept: the tokens are null");
  impl_->store->accept(tokens, slots, within("n_rows", n_rows, 0, kMostRows), stream);
}

void Batch::move_to(Backend backend, Stream from, Stream to) {
  BatchOptions options = impl_->options;
  options.backend = backend;
  std::unique_ptr<SlotStore> store = make_store(n_vocab(), n_slots(), options);
  for (i32 slot = 0; slot < n_slots(); ++slot) {
    if (holds(slot)) store->join(slot, read(slot, from), to);
  }
  impl_->options = options;
  impl_->store = std::move(store);
}

std::int32_t Batch::n_vocab() const { return impl_->n_vocab; }
std::int32_t Batch::n_slots() const { return impl_->n_slots; }
Backend Batch::backend() const { return impl_->options.backend; }

std::optional<std::int32_t> Batch::requested_top() const {
  std::optional<i32>& most = impl_->requested_top;
  if (std::exchange(impl_->counted_top, true)) return most;
  most.reset();
  for (i32 slot = 0; slot < n_slots(); ++slot) {
    const Request* request = impl_->store->request_in(slot);
    if (request == nullptr || !request->settings().n_probs) continue;
    most = greater(most.value_or(0), request->impl().program.n_probs);
  }
  return most;
}

BatchDrafts drafts_for(const BatchStep& step) {
  if (step.attempt != 0 || step.kept != nullptr || step.processed != nullptr) {
    throw Error("step: verification takes no attempt, kept or processed");
  }
  return {.n_sequences = step.n_rows,
          .slots = step.slots,
          .logits = step.logits,
          .type = step.type,
          .row_stride = step.row_stride,
          .masks = step.masks,
          .mask_stride = step.mask_stride,
          .logprobs = step.logprobs,
          .new_tokens = step.tokens,
          .draws = step.draws,
          .top = step.top,
          .top_size = step.top_size,
          .scratch = step.scratch,
          .scratch_bytes = step.scratch_bytes,
          .stream = step.stream,
          .mask_words = step.mask_words,
          .row_options = step.row_options,
          .ranks = step.ranks,
          .head = step.head};
}

void verify(Batch& batch, const BatchDrafts& drafts, Verification mode) {
  check_verification(mode, drafts.parents != nullptr);
  within("n_sequences", drafts.n_sequences, 0, kMaxSequences);
  within("draft_length", drafts.draft_length, 0, kMaxDraft);
  const bool has_tokens = drafts.n_sequences > 0 && drafts.draft_length > 0;
  if (has_tokens && drafts.tokens == nullptr) throw Error("tokens: the data is null");
  if (drafts.sets != nullptr) within("set_size", drafts.set_size, 1, kMaxVocabulary);
  require_aligned("sets", drafts.sets, alignof(Candidate));
  if (batch.backend() != Backend::cpu) {
    require_size("scratch", drafts.scratch != nullptr ? drafts.scratch_bytes : 0,
                 verify_scratch_bytes(batch.n_vocab(), drafts.n_sequences) +
                     scratch_bytes_of(drafts.head, drafts.n_sequences),
                 "bytes");
  }
  check(batch, step_for(drafts));
  batch.impl().store->verify(drafts, mode);
}

void propose(Batch& batch, const BatchStep& step, std::int32_t n_drafted) {
  const Trial proposal{.depth = within("n_drafted", n_drafted, 0, kMaxDraft)};
  require_size("kept", step.kept != nullptr && step.kept_size > 0 ? 1 : 0, 1, "entries");
  check(batch, step);
  batch.impl().store->step(step, &proposal);
}

std::size_t verify_scratch_bytes(std::int32_t n_vocab, std::int32_t n_sequences) {
  return cuda::Device::verify_scratch_bytes(within("n_vocab", n_vocab, 1, kMaxVocabulary),
                                            within("n_sequences", n_sequences, 0, kMaxSequences));
}

std::string cuda_problem() {
  try {
    cuda::hardware_runtime();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace tokendraw
