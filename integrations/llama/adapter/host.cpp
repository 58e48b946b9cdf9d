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

void HiddenRow::write_into(llama_token_data_array& array) const {
  std::vector<float> logits(array.size);
  row.head->logits(row, logits);
  for (llama_token_data& entry : std::span(array.data, array.size)) {
    if (entry.logit != -INFINITY) entry.logit = logits[entry.id];
  }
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
                   const SamplerOptions& options, std::optional<HiddenRow> hidden) {
  if (array.size == 0) return Status::no_candidate;
  // Whatever is thrown below, llama.cpp finds a valid selection.
  if (selects) array.selected = 0;
  const Job job{sampler(track.request().n_vocab(), options), track.sequence(),
                stages_marked(array.data[0].p), track.begin_attempt(), hidden};
  const auto compute_logits = [&] {
    if (hidden) std::exchange(hidden, std::nullopt)->write_into(array);
  };
  // The request may have been made for another model's larger vocabulary.
  if (std::cmp_less(array.size, track.request().n_vocab())) compute_logits();
  Draw draw = draw_into(job, array);
  const Status status = draw.status;
  if (status != Status::ok) compute_logits();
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
    if (job.hidden) options.mask = job.hidden->mask;
    if (expects_many) {
      processed_.resize(n_vocab);
      options.processed = processed_;
      options.kept = options.kept.first(1);
    }
    const Draw draw = split::draw_without(job.done, job.sampler, job.sequence,
                                          job.hidden ? job.hidden->row : row_of(array), options);
    if (draw.status != Status::ok) return draw;
    many_survived_ = std::cmp_greater(draw.n_kept, kMostRanked);
    if (many_survived_ != expects_many) continue;
    if (many_survived_) {
      write_processed(array);
    } else {
      write_ranked(draw.n_kept, array);
    }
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
