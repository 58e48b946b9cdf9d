#include "adapter/host.h"

#include <algorithm>
#include <cmath>

#include "adapter/part.h"
#include "adapter/unpack.h"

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

void Host::read(const llama_token_data_array& array, Track* track) {
  const std::span entries(array.data, array.size);
  id_limit_ = static_cast<std::int32_t>(entries.size());
  if (track != nullptr && contenders_.find(entries, *track, ids_)) {
    in_order_ = false;
    logits_.clear();
    for (const Token id : ids_) logits_.push_back(entries[id].logit);
    return;
  }
  logits_.resize(entries.size());
  in_order_ = entries.empty() ||
              (entries.back().id == id_limit_ - 1 && unpack_in_order(entries, logits_.data()));
  if (in_order_) return;
  logits_.clear();
  ids_.clear();
  id_limit_ = 0;
  for (const llama_token_data& entry : entries) {
    if (entry.logit == -INFINITY || entry.id < 0 || entry.id >= kMaxVocabulary) continue;
    logits_.push_back(entry.logit);
    ids_.push_back(entry.id);
    id_limit_ = std::max(id_limit_, entry.id + 1);
  }
}

void Host::read(std::span<const float> logits) {
  logits_.assign(logits.begin(), logits.end());
  id_limit_ = static_cast<std::int32_t>(logits.size());
  in_order_ = true;
}

Logits Host::row(std::int32_t n_vocab) {
  if (in_order_ || ids_.empty()) {
    logits_.resize(std::max<std::size_t>(logits_.size(), n_vocab), -INFINITY);
    return logits_;
  }
  for (std::size_t i = 0; id_limit_ > n_vocab && i < ids_.size();) {
    if (ids_[i] < n_vocab) {
      ++i;
      continue;
    }
    ids_[i] = ids_.back();
    logits_[i] = logits_.back();
    ids_.pop_back();
    logits_.pop_back();
  }
  Logits sparse(logits_);
  sparse.ids = ids_.data();
  return sparse;
}

Status Host::apply(Track& track, llama_token_data_array& array, bool selects,
                   const SamplerOptions& options) {
  if (array.size == 0) return Status::no_candidate;
  // Whatever is thrown below, llama.cpp finds a valid selection.
  if (selects) array.selected = 0;
  const Job job{sampler(track.request().n_vocab(), options), track.sequence(),
                stages_marked(array.data[0].p), track.begin_attempt()};
  Draw draw = draw_into(job, array);
  const Status status = draw.status;
  if (status == Status::nan) {
    log(GGML_LOG_LEVEL_ERROR, "a logit is NaN; its token is left out");
    std::ranges::replace_if(logits_, [](float logit) { return std::isnan(logit); }, -INFINITY);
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
    if (expects_many) {
      processed_.resize(n_vocab);
      options.processed = processed_;
      options.kept = options.kept.first(1);
    }
    const Draw draw =
        split::draw_without(job.done, job.sampler, job.sequence, row(n_vocab), options);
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
