#include <cstddef>

#include "api/c/rows.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

// A device reads and writes these two as they are.
static_assert(sizeof(tokendraw_row_options) == sizeof(RowOptions) &&
              offsetof(tokendraw_row_options, kept) == offsetof(RowOptions, kept) &&
              offsetof(tokendraw_row_options, processed) == offsetof(RowOptions, processed));
static_assert(sizeof(tokendraw_verdict) == sizeof(Verdict) &&
              offsetof(tokendraw_verdict, n_accepted) == offsetof(Verdict, n_accepted));

BatchStep step_of(const tokendraw_step* step, bool accepts) {
  const auto given = sized(step, "step");
  return {.logits = given.logits,
          .type = enumerator(given.dtype, DType::bf16, "dtype"),
          .n_rows = given.n_rows,
          .row_stride = given.row_stride,
          .slots = given.slots,
          .masks = given.masks,
          .mask_stride = given.mask_stride,
          .accept = accepts,
          .attempt = given.attempt,
          .logprobs = enumerator(given.logprobs, LogProbs::requested, "logprobs"),
          .tokens = given.tokens,
          .draws = reinterpret_cast<Draw*>(given.draws),
          .top = reinterpret_cast<Candidate*>(given.top),
          .top_size = given.top_size,
          .kept = reinterpret_cast<Candidate*>(given.kept),
          .kept_size = given.kept_size,
          .processed = given.processed,
          .processed_stride = given.processed_stride,
          .scratch = given.scratch,
          .scratch_bytes = given.scratch_bytes,
          .stream = given.stream,
          .mask_words = given.mask_words,
          .row_options = reinterpret_cast<const RowOptions*>(given.row_options),
          .ranks = given.ranks,
          .given = given.given,
          .entropies = given.entropies,
          .head = head_of(given.head)};
}

// Calls work(the batch).
template <class Handle, class Work>
tokendraw_result on_batch(const char* function, Handle* batch, const Work& work) {
  return guard(function, [&] { work(required(batch, "batch").value); });
}

}  // namespace

tokendraw_result tokendraw_batch_new(int32_t n_vocab, int32_t n_slots,
                                     const tokendraw_batch_options* options,
                                     tokendraw_batch** out) {
  return create(__func__, out, [&] {
    const auto given = options != nullptr ? sized(options, "options") : tokendraw_batch_options{};
    return Batch(n_vocab, n_slots,
                 {.backend = enumerator(given.backend, Backend::cuda_emulated, "backend"),
                  .threads = given.threads != 0 ? given.threads : 1,
                  .always_grows = given.always_grows});
  });
}

void tokendraw_batch_free(tokendraw_batch* batch) { delete batch; }

tokendraw_result tokendraw_batch_join(tokendraw_batch* batch, int32_t slot,
                                      const tokendraw_sequence* sequence, void* stream) {
  return on_batch(__func__, batch,
                  [&](Batch& on) { on.join(slot, required(sequence, "sequence").value, stream); });
}

tokendraw_result tokendraw_batch_leave(tokendraw_batch* batch, int32_t slot, void* stream) {
  return on_batch(__func__, batch, [&](Batch& on) { on.leave(slot, stream); });
}

tokendraw_result tokendraw_batch_read(tokendraw_batch* batch, int32_t slot, void* stream,
                                      tokendraw_sequence** out) {
  return create(__func__, out, [&] { return required(batch, "batch").value.read(slot, stream); });
}

tokendraw_result tokendraw_batch_roll_back(tokendraw_batch* batch, int32_t slot, int32_t count,
                                           void* stream) {
  return on_batch(__func__, batch, [&](Batch& on) { on.roll_back(slot, count, stream); });
}

tokendraw_result tokendraw_batch_accept(tokendraw_batch* batch, const tokendraw_token* tokens,
                                        const int32_t* slots, int32_t n_rows, void* stream) {
  return on_batch(__func__, batch, [&](Batch& on) { on.accept(tokens, slots, n_rows, stream); });
}

tokendraw_result tokendraw_batch_scratch_bytes(const tokendraw_batch* batch, int32_t n_rows,
                                               size_t* out) {
  return on_batch(__func__, batch, [&](const Batch& on) {
    required(out, "out") =
        on.backend() == Backend::cpu ? 0 : verify_scratch_bytes(on.n_vocab(), n_rows);
  });
}

tokendraw_result tokendraw_batch_draw(tokendraw_batch* batch, const tokendraw_step* step) {
  return on_batch(__func__, batch, [&](Batch& on) { on.step(step_of(step, /*accepts=*/false)); });
}

tokendraw_result tokendraw_batch_sample(tokendraw_batch* batch, const tokendraw_step* step) {
  return on_batch(__func__, batch, [&](Batch& on) { on.step(step_of(step, /*accepts=*/true)); });
}

tokendraw_result tokendraw_batch_propose(tokendraw_batch* batch, const tokendraw_step* step,
                                         int32_t n_drafted) {
  return on_batch(__func__, batch,
                  [&](Batch& on) { propose(on, step_of(step, /*accepts=*/true), n_drafted); });
}

tokendraw_result tokendraw_batch_verify(tokendraw_batch* batch, const tokendraw_step* step,
                                        const tokendraw_batch_drafts* drafts, int32_t mode) {
  return on_batch(__func__, batch, [&](Batch& on) {
    const auto given = sized(drafts, "drafts");
    BatchDrafts all = drafts_for(step_of(step, /*accepts=*/true));
    all.draft_length = given.draft_length;
    all.lengths = given.lengths;
    all.tokens = given.tokens;
    all.parents = given.parents;
    all.sets = reinterpret_cast<const Candidate*>(given.sets);
    all.set_size = given.set_size;
    all.by_position = given.by_position;
    all.first_rows = given.first_rows;
    all.verdicts = reinterpret_cast<Verdict*>(given.verdicts);
    verify(on, all, verification_of(mode));
  });
}
