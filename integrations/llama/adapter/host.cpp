#include "adapter/host.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "adapter/chain_member.h"
#include "adapter/pack.h"

namespace tokendraw::llama {
namespace {

// More survivors than this are returned unsorted, as llama.cpp's own samplers return them.
constexpr std::size_t kMostRanked = 1024;

// The token for a row on which every token is banned: the best that earlier samplers allowed.
llama_token_data last_resort(std::span<const llama_token_data> entries) {
  llama_token_data best{entries[0].id, -INFINITY, 1};
  for (const llama_token_data& entry : entries) {
    if (entry.logit > best.logit) best = {entry.id, entry.logit, 1};
  }
  return {best.id, -INFINITY, 1};
}

}  // namespace

Logits row_of(const llama_token_data_array& array) {
  static constexpr llama_token_data kNone{};
  const llama_token_data* entries = array.size > 0 ? array.data : &kNone;
  Logits row(&entries->logit, array.size, DType::f32);
  row.ids = &entries->id;
  row.stride = sizeof(llama_token_data) / sizeof(float);
  return row;
}

std::int32_t id_limit_of(const llama_token_data_array& array) {
  const std::span entries(array.data, array.size);
  const auto size = static_cast<std::int32_t>(entries.size());
  if (std::cmp_greater(size, kMostRanked) && entries.back().id == size - 1) return size;
  std::int32_t limit = 0;
  for (const llama_token_data& entry : entries) {
    if (entry.id >= limit && entry.id < kMaxVocabulary) limit = entry.id + 1;
  }
  return limit;
}

void DeferredRow::write_into(llama_token_data_array& array) {
  std::vector<float> computed(row.head != nullptr ? array.size : 0);
  if (row.head != nullptr) row.head->logits(row, computed);
  const float* logits = row.head != nullptr ? computed.data() : static_cast<const float*>(row.data);
  for (Token id = 0; id < static_cast<Token>(array.size); ++id)
    array.data[id] = {id, logits[id], 0};
  for (std::size_t id = 0; !mask.empty() && id < array.size; ++id) {
    if ((mask[id / 32] >> id % 32 & 1) == 0) array.data[id].logit = -INFINITY;
  }
  is_pending = false;
}

Host& Host::of_this_thread() {
  thread_local Host host;
  return host;
}

Sampler& Host::sampler(std::int32_t n_vocab, const SamplerOptions& options) {
  const auto known = std::ranges::find_if(samplers_, [&](const auto& entry) {
    return entry.first.backend == options.backend && entry.first.simd == options.simd;
  });
  if (known != samplers_.end() && known->second.n_vocab() >= n_vocab) return known->second;
  Sampler made(n_vocab, {.simd = options.simd, .backend = options.backend});
  if (known != samplers_.end()) return known->second = std::move(made);
  return samplers_.emplace_back(options, std::move(made)).second;
}

Status Host::apply(Track& track, llama_token_data_array& array, bool selects,
                   const SamplerOptions& options, DeferredRow* deferred) {
  if (array.size == 0) return Status::no_candidate;
  // Whatever is thrown below, llama.cpp finds a valid selection.
  if (selects) array.selected = 0;
  Job job{sampler(track.request().n_vocab(), options), track.sequence(),
          deferred != nullptr ? 0 : stages_marked(array.data[0].p), track.begin_attempt(),
          deferred};
  const auto fill_array = [&] {
    if (job.deferred != nullptr) std::exchange(job.deferred, nullptr)->write_into(array);
  };
  // The request may have been made for another model's larger vocabulary.
  if (std::cmp_less(array.size, track.request().n_vocab())) fill_array();
  Draw draw = draw_into(job, array);
  const Status status = draw.status;
  if (status != Status::ok) fill_array();
  if (status == Status::nan) {
    log(GGML_LOG_LEVEL_ERROR, "a logit is NaN; its token is left out");
    for (llama_token_data& entry : std::span(array.data, array.size)) {
      if (std::isnan(entry.logit)) entry.logit = -INFINITY;
    }
    draw = draw_into(job, array);
  }
  if (draw.status != Status::ok) {
    log(GGML_LOG_LEVEL_ERROR, "every token is banned, so a banned one is passed on");
    array.data[0] = last_resort({array.data, array.size});
    array.size = 1;
    draw.token = array.data[0].id;
  }
  if (selects) {
    const std::span entries(array.data, array.size);
    array.selected =
        std::ranges::find(entries, draw.token, &llama_token_data::id) - entries.begin();
  }
  return status;
}

Draw Host::draw_into(const Job& job, llama_token_data_array& array) {
  const std::int32_t n_vocab = job.sequence.request().n_vocab();
  ranked_.resize(kMostRanked);
  for (;;) {
    const bool expects_many = many_survived_ && array.size > kMostRanked;
    DrawOptions options{.attempt = job.attempt, .kept = ranked_};
    if (job.deferred != nullptr) options.mask = job.deferred->mask;
    if (expects_many) {
      processed_.resize(n_vocab);
      options.processed = processed_;
      options.kept = options.kept.first(1);
    }
    const Logits row = job.deferred != nullptr ? job.deferred->row : row_of(array);
    const Draw draw = split::draw_without(job.done, job.sampler, job.sequence, row, options);
    if (draw.status != Status::ok) return draw;
    many_survived_ = std::cmp_greater(draw.n_kept, kMostRanked);
    if (many_survived_ != expects_many) continue;
    if (many_survived_) {
      write_processed(array);
    } else {
      write_ranked(draw.n_kept, array);
    }
    if (job.deferred != nullptr) job.deferred->is_pending = false;
    return draw;
  }
}

void Host::write_ranked(std::int32_t count, llama_token_data_array& array) const {
  for (std::int32_t i = 0; i < count; ++i) {
    array.data[i] = {ranked_[i].id, ranked_[i].logit, ranked_[i].probability};
  }
  array.size = count;
  array.sorted = true;
}

void Host::write_processed(llama_token_data_array& array) const {
  array.size = pack_survivors(processed_, ranked_[0], array.data);
  array.sorted = false;
}

}  // namespace tokendraw::llama
