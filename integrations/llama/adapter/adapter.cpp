// The adapter is a llama.cpp chain of two members, because llama_set_sampler takes only chains, and
// a chain never applies on the host a member that is in the graph.
#include <algorithm>
#include <cmath>

#include "adapter/chain_member.h"
#include "adapter/host.h"
#include "graph/graph.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::llama {
namespace {

class GraphMember final : public ChainMember {
 public:
  GraphMember(Track track, AdapterOptions options)
      : track_(std::move(track)), options_(std::move(options)) {}

  [[nodiscard]] const char* name() const override { return "tokendraw-graph"; }
  void accept(llama_token token) override { track_.accept(token); }
  void apply(llama_token_data_array& /*candidates*/) override { track_.begin_attempt(); }
  void reset() override { track_.reset(); }

  [[nodiscard]] std::unique_ptr<ChainMember> clone() const override {
    return std::make_unique<GraphMember>(track_, options_);
  }

  void copy_state(const ChainMember& source) override {
    track_ = dynamic_cast<const GraphMember&>(source).track_;
  }

  bool attach(ggml_backend_buffer_type_t buffer_type, int outputs) override {
    if (options_.sampler.backend != Backend::cpu) return false;
    graph_ = std::make_unique<Graph>(
        track_.request(), buffer_type,
        GraphOptions{.outputs = outputs, .own_operator = options_.own_operator});
    return !graph_->stages().empty();
  }

  void build(ggml_context* context, ggml_cgraph* graph, llama_sampler_data& row) override {
    graph_->build(context, graph, row);
  }

  void set_input() override {
    track_.begin_attempt();
    graph_->set_input(track_.sequence());
  }

  [[nodiscard]] std::span<const Stage> stages() const {
    return graph_ ? graph_->stages() : std::span<const Stage>();
  }

 private:
  Track track_;
  AdapterOptions options_;
  std::unique_ptr<Graph> graph_;
};

struct HostMember final : ChainMember {
  HostMember(Track start, SamplerOptions sampler_options)
      : track(std::move(start)), options(std::move(sampler_options)) {}

  [[nodiscard]] const char* name() const override { return "tokendraw"; }
  void accept(llama_token token) override { track.accept(token); }
  void reset() override { track.reset(); }

  void apply(llama_token_data_array& candidates) override {
    status = Host::of_this_thread().apply(track, candidates, /*selects=*/true, options);
  }

  [[nodiscard]] std::unique_ptr<ChainMember> clone() const override {
    return std::make_unique<HostMember>(*this);
  }

  void copy_state(const ChainMember& source) override {
    *this = dynamic_cast<const HostMember&>(source);
  }

  Draw draw(const Logits& logits, split::StageSet done, DrawOptions draw_options) {
    Sampler& sampler = Host::of_this_thread().sampler(track.request().n_vocab(), options);
    draw_options.attempt = track.begin_attempt();
    const Draw result = split::draw_without(done, sampler, track.sequence(), logits, draw_options);
    status = result.status;
    return result;
  }

  Track track;
  SamplerOptions options;
  Status status = Status::ok;
};

template <class Kind>
Kind& member_at(const llama_sampler* sampler, std::int32_t index) {
  const llama_sampler* held = llama_sampler_chain_get(const_cast<llama_sampler*>(sampler), index);
  auto* member = dynamic_cast<Kind*>(chain_member_of(held));
  if (member == nullptr) throw Error("sampler: it did not come from make_sampler");
  return *member;
}

HostMember& host_member(const llama_sampler* sampler) { return member_at<HostMember>(sampler, 1); }

bool allows(llama_sampler* grammar, Token token) {
  llama_token_data entry{token, 0, 0};
  llama_token_data_array array{&entry, 1, -1, false};
  llama_sampler_apply(grammar, &array);
  return array.size == 1 && entry.logit != -INFINITY;
}

// Passes candidates through a sampler that may be null, and leaves them as this thread's row.
Logits filtered(std::span<const float> logits, const Token* ids, llama_sampler* filter) {
  thread_local std::vector<llama_token_data> entries;
  entries.resize(logits.size());
  for (std::size_t i = 0; i < logits.size(); ++i) {
    entries[i] = {ids != nullptr ? ids[i] : static_cast<Token>(i), logits[i], 0};
  }
  llama_token_data_array array{entries.data(), entries.size(), -1, false};
  llama_sampler_apply(filter, &array);
  return row_of(array);
}

Draw draw_from(HostMember& member, llama_context* context, std::int32_t index,
               llama_sampler* grammar, const DrawOptions& options) {
  const float* values = llama_get_sampled_logits_ith(context, index);
  if (const float* marker = llama_get_sampled_probs_ith(context, index)) {
    if (grammar != nullptr || !options.mask.empty() || options.logprobs == LogProbs::raw) {
      throw Error("sample: a grammar, a mask or raw logprobs need the row that a graph narrowed");
    }
    const std::span narrowed(values, llama_get_sampled_logits_count_ith(context, index));
    const Token* ids = llama_get_sampled_candidates_ith(context, index);
    return member.draw(filtered(narrowed, ids, nullptr), stages_marked(*marker), options);
  }
  if (values == nullptr) values = llama_get_logits_ith(context, index);
  if (values == nullptr) throw Error("index: output " + std::to_string(index) + " has no logits");
  const std::span logits(values,
                         llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context))));

  // As llama.cpp does, ask the grammar about the whole row only if it refuses the first token.
  const Draw first = member.draw(Logits(logits), 0, options);
  if (grammar == nullptr || (first.status == Status::ok && allows(grammar, first.token))) {
    return first;
  }
  return member.draw(filtered(logits, nullptr, grammar), 0, options);
}

}  // namespace

llama_sampler_ptr make_sampler(const Sequence& start, const AdapterOptions& options) {
  // A bad option is refused here, not at the first row.
  Host::of_this_thread().sampler(start.request().n_vocab(), options.sampler);
  llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  llama_sampler_chain_add(chain.get(),
                          to_sampler(std::make_unique<GraphMember>(Track(start), options)));
  llama_sampler_chain_add(chain.get(),
                          to_sampler(std::make_unique<HostMember>(Track(start), options.sampler)));
  return chain;
}

llama_sampler_ptr make_sampler(const Request& request, const AdapterOptions& options) {
  return make_sampler(Sequence(request), options);
}

llama_sampler_ptr make_sampler(const llama_vocab* vocab, std::string_view request) {
  const Vocabulary vocabulary = make_vocabulary(vocab);
  return make_sampler(Request::from_json(request, vocabulary.size(), &vocabulary));
}

Draw sample(llama_sampler* sampler, llama_context* context, std::int32_t index,
            llama_sampler* grammar, const DrawOptions& options) {
  const Draw draw = draw_from(host_member(sampler), context, index, grammar, options);
  if (draw.status == Status::ok) {
    llama_sampler_accept(grammar, draw.token);
    llama_sampler_accept(sampler, draw.token);
  }
  return draw;
}

const Sequence& sequence_of(const llama_sampler* sampler) {
  return host_member(sampler).track.sequence();
}

Status status_of(const llama_sampler* sampler) { return host_member(sampler).status; }

std::vector<Stage> graph_stages(const llama_sampler* sampler) {
  const std::span<const Stage> stages = member_at<GraphMember>(sampler, 0).stages();
  return {stages.begin(), stages.end()};
}

}  // namespace tokendraw::llama
