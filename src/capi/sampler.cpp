#include <cstddef>

#include "capi/boundary.h"

namespace tokendraw::capi {
namespace {

static_assert(TOKENDRAW_BACKEND_CUDA_EMULATED == static_cast<int>(Backend::cuda_emulated));
static_assert(TOKENDRAW_BF16 == static_cast<int>(DType::bf16));
static_assert(TOKENDRAW_LOGPROBS_FINAL == static_cast<int>(LogProbs::final));
static_assert(TOKENDRAW_STATUS_HISTORY_FULL == static_cast<int>(Status::history_full));

// The engine writes candidates straight into the caller's buffer.
static_assert(sizeof(tokendraw_candidate) == sizeof(Candidate) &&
              alignof(tokendraw_candidate) == alignof(Candidate) &&
              offsetof(tokendraw_candidate, logit) == offsetof(Candidate, logit) &&
              offsetof(tokendraw_candidate, logprob) == offsetof(Candidate, logprob));

std::span<Candidate> candidates(tokendraw_candidate* data, std::size_t size, const char* name) {
  return array(reinterpret_cast<Candidate*>(data), size, name);
}

BatchRow batch_row_of(const tokendraw_row& given) {
  BatchRow row;
  row.sequence = &required(given.sequence, "sequence").value;
  row.logits = {given.logits, given.n_logits, enumerator(given.dtype, DType::bf16, "dtype")};
  row.logits.ids = given.ids;

  DrawOptions& options = row.options;
  if (given.mask != nullptr && given.n_mask_words == 0) {
    throw Error("mask is set, but n_mask_words is 0");
  }
  options.mask = array(given.mask, given.n_mask_words, "mask");
  options.attempt = given.attempt;
  if (given.has_stage_range) {
    options.first_stage = given.first_stage;
    options.last_stage = given.last_stage;
  }
  options.kept = candidates(given.kept, given.kept_capacity, "kept");
  options.processed = array(given.processed, given.processed_capacity, "processed");
  options.logprobs = enumerator(given.logprobs, LogProbs::final, "logprobs");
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

void run(void (Sampler::*step)(std::span<BatchRow>), tokendraw_sampler& sampler,
         tokendraw_row* rows, std::size_t n_rows) {
  if (n_rows == 0) return;
  // The caller's rows may be longer than ours.
  const std::size_t stride = sized(rows, "rows").struct_size;
  const auto row_at = [&](std::size_t index) {
    return reinterpret_cast<tokendraw_row*>(reinterpret_cast<char*>(rows) + index * stride);
  };
  sampler.batch.resize(n_rows);
  for (std::size_t i = 0; i < n_rows; ++i) sampler.batch[i] = batch_row_of(sized(row_at(i), "row"));
  (sampler.value.*step)(sampler.batch);
  for (std::size_t i = 0; i < n_rows; ++i) write_result(sampler.batch[i].result, *row_at(i));
}

}  // namespace
}  // namespace tokendraw::capi

using namespace tokendraw::capi;
using tokendraw::Sampler;

tokendraw_result tokendraw_sampler_new(int32_t n_vocab, const tokendraw_sampler_options* options,
                                       tokendraw_sampler** out) {
  return create(__func__, out, [&] {
    tokendraw::SamplerOptions chosen;
    if (options != nullptr) {
      const auto& given = sized(options, "options");
      if (given.threads != 0) chosen.threads = given.threads;
      if (given.simd != nullptr) chosen.simd = given.simd;
      chosen.backend = enumerator(given.backend, tokendraw::Backend::cuda_emulated, "backend");
    }
    return Sampler(n_vocab, chosen);
  });
}

void tokendraw_sampler_free(tokendraw_sampler* sampler) { delete sampler; }

tokendraw_result tokendraw_draw(tokendraw_sampler* sampler, tokendraw_row* rows, size_t n_rows) {
  return guard(__func__, [&] { run(&Sampler::draw, required(sampler, "sampler"), rows, n_rows); });
}

tokendraw_result tokendraw_sample(tokendraw_sampler* sampler, tokendraw_row* rows, size_t n_rows) {
  return guard(__func__,
               [&] { run(&Sampler::sample, required(sampler, "sampler"), rows, n_rows); });
}

const char* tokendraw_sampler_simd(const tokendraw_sampler* sampler) {
  return sampler->simd.c_str();
}

const char* tokendraw_status_name(int32_t status) {
  if (status < TOKENDRAW_STATUS_OK || status > TOKENDRAW_STATUS_HISTORY_FULL) return "unknown";
  // Status names are string literals, so they end in a zero.
  return name_of(static_cast<tokendraw::Status>(status)).data();
}
