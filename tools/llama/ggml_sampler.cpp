#include "llama/ggml_sampler.h"

#include <cstring>
#include <utility>

#include "graph/marker.h"
#include "io/rows.h"

namespace tokendraw::tools {
namespace {

bool needs_whole_row(const Settings& settings) {
  return settings.n_probs && !settings.post_sampling_probs;
}

}  // namespace

GgmlSampler::GgmlSampler(const Sequence& start, const std::string& device)
    : request_(start.request()),
      device_(device),
      chain_(llama::make_sampler(start, {.own_operator = false})),
      runner_(device_, chain_.get(), request_.n_vocab()) {}

std::string GgmlSampler::describe() const {
  if (needs_whole_row(request_.settings())) {
    return "raw log-probabilities need the whole row, so the host runs every stage";
  }
  return llama::describe_split(request_, llama::graph_stages(chain_.get()).size(), device_.name());
}

void GgmlSampler::draw(Sampler& host, std::span<BatchRow> rows) {
  if (!runner_.offloaded() || needs_whole_row(request_.settings())) return host.draw(rows);
  for (BatchRow& row : rows) {
    if (std::exchange(narrowed_row_, row.logits.data) != row.logits.data) narrow(row.logits);
    Logits survivors(logits_);
    survivors.ids = ids_.data();
    row.result = split::draw_without(llama::stages_marked(marker_), host, *row.sequence, survivors,
                                     row.options);
  }
}

void GgmlSampler::narrow(const Logits& row) {
  const Rows given(1, row.size, row.type);
  std::memcpy(given.data<std::byte>(), row.data, row.size * size_of(row.type));
  runner_.upload({given.to_f32().data<float>(), row.size});
  const llama_token_data_array array = runner_.narrow();
  logits_.clear();
  ids_.clear();
  for (const llama_token_data& entry : std::span(array.data, array.size)) {
    logits_.push_back(entry.logit);
    ids_.push_back(entry.id);
    marker_ = entry.p;
  }
}

}  // namespace tokendraw::tools
