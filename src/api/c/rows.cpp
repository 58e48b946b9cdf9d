#include "api/c/rows.h"

#include <cstddef>

namespace tokendraw::capi {
namespace {

static_assert(TOKENDRAW_BACKEND_CUDA_EMULATED == static_cast<int>(Backend::cuda_emulated));
static_assert(TOKENDRAW_BF16 == static_cast<int>(DType::bf16));
static_assert(TOKENDRAW_LOGPROBS_REQUESTED == static_cast<int>(LogProbs::requested));

// The engine writes these two straight into the caller's buffers.
static_assert(sizeof(tokendraw_candidate) == sizeof(Candidate) &&
              alignof(tokendraw_candidate) == alignof(Candidate) &&
              offsetof(tokendraw_candidate, logit) == offsetof(Candidate, logit) &&
              offsetof(tokendraw_candidate, logprob) == offsetof(Candidate, logprob));
static_assert(sizeof(tokendraw_new_token) == sizeof(Draw) &&
              offsetof(tokendraw_new_token, token) == offsetof(Draw, token) &&
              offsetof(tokendraw_new_token, n_top) == offsetof(Draw, n_top));

std::span<Candidate> candidates(tokendraw_candidate* data, std::size_t size, const char* name) {
  return array(reinterpret_cast<Candidate*>(data), size, name);
}

// For an input that would otherwise be dropped without a word.
template <class T>
std::span<T> counted(T* data, std::size_t size, const char* name, const char* size_name) {
  if (data != nullptr && size == 0) {
    throw Error(std::string(name) + " is set, but " + size_name + " is 0");
  }
  return array(data, size, name);
}

}  // namespace

SamplerOptions options_of(const tokendraw_sampler_options* options) {
  SamplerOptions chosen;
  if (options == nullptr) return chosen;
  const auto given = sized(options, "options");
  if (given.threads != 0) chosen.threads = given.threads;
  if (given.simd != nullptr) chosen.simd = given.simd;
  chosen.backend = enumerator(given.backend, Backend::cuda_emulated, "backend");
  return chosen;
}

BatchRow translated(const tokendraw_row& given) {
  BatchRow row;
  row.sequence = &required(given.sequence, "sequence").value;
  row.logits = {given.logits, given.n_logits, enumerator(given.dtype, DType::bf16, "dtype")};
  row.logits.ids = given.ids;
  row.logits.head = head_of(given.head);

  DrawOptions& options = row.options;
  options.mask = counted(given.mask, given.n_mask_words, "mask", "n_mask_words");
  options.attempt = given.attempt;
  if (given.has_stage_range) {
    options.first_stage = given.first_stage;
    options.last_stage = given.last_stage;
  }
  options.kept = candidates(given.kept, given.kept_capacity, "kept");
  options.processed = array(given.processed, given.processed_capacity, "processed");
  options.logprobs = enumerator(given.logprobs, LogProbs::requested, "logprobs");
  options.top = candidates(given.top, given.top_capacity, "top");
  return row;
}

void write_result(const Draw& draw, tokendraw_row& row) {
  row.status = static_cast<std::int32_t>(draw.status);
  row.token = draw.token;
  row.logprob = draw.logprob;
  row.n_kept = draw.n_kept;
  row.n_top = draw.n_top;
}

Draft translated(const tokendraw_draft& given) {
  const std::size_t length = given.tokens.size;
  const auto* sets = length > 0 ? reinterpret_cast<const Candidate*>(given.sets) : nullptr;
  Logits logits(given.logits, given.n_logits, enumerator(given.dtype, DType::bf16, "dtype"));
  logits.head = head_of(given.head);
  return {.sequence = &required(given.sequence, "sequence").value,
          .tokens = array(given.tokens.data, length, "tokens"),
          .parents = {given.parents, given.parents != nullptr ? length : 0},
          .sets = counted(sets, length > 0 ? given.n_set_entries : 0, "sets", "n_set_entries"),
          .logits = logits,
          .row_stride = given.row_stride,
          .masks = counted(given.masks, given.n_mask_words, "masks", "n_mask_words"),
          .mask_stride = given.mask_stride,
          .logprobs = enumerator(given.logprobs, LogProbs::requested, "logprobs"),
          .draws = {reinterpret_cast<Draw*>(given.new_tokens),
                    given.new_tokens != nullptr ? length + 1 : 0},
          .top = candidates(given.top, given.top_capacity, "top"),
          .mask_words = given.mask_width};
}

void write_result(const Verdict& verdict, tokendraw_draft& draft) {
  draft.status = static_cast<std::int32_t>(verdict.status);
  draft.token = verdict.token;
  draft.n_accepted = verdict.n_accepted;
  draft.last_accepted = verdict.last_accepted;
}

}  // namespace tokendraw::capi
