#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "adapter/chain_member.h"
#include "adapter/track.h"
#include "dropin/candidates.h"
#include "dropin/segment.h"
#include "graph/graph.h"

namespace tokendraw::dropin {

// What a program gets from one of llama.cpp's constructors. Alone, it runs its own stage. In a
// chain, the last member of a segment does the work of them all, and the first builds their graph.
class Member final : public llama::ChainMember {
 public:
  struct Place {
    bool starts_chain = false;
    bool ends_segment = true;
    const Member* historian = nullptr;  // whose tokens are the segment's history; null: its own
    // It tells apart the segments of one chain that would toss the same coin.
    std::uint32_t stream = 0;
  };

  explicit Member(std::shared_ptr<const Call> call);

  [[nodiscard]] const std::shared_ptr<const Call>& call() const { return call_; }
  [[nodiscard]] const Segment& segment() const { return segment_; }
  [[nodiscard]] const Place& place() const { return place_; }
  // A random seed is picked only now or at the first draw, so that the clones and the forked
  // processes that were made before then are independent.
  [[nodiscard]] std::uint32_t seed();

  void join(Segment segment, Place place);
  void leave() { join(Segment(call_), {}); }

  // Where its chain left the survivors of a deferred row. They last until the chain's next step.
  Candidates& survivors() { return survivors_; }

  [[nodiscard]] const char* name() const override { return call_->name.c_str(); }
  [[nodiscard]] bool takes_tokens() const override { return call_->needs_history(); }
  void accept(llama_token token) override;
  void apply(llama_token_data_array& candidates) override;
  void reset() override;
  [[nodiscard]] std::unique_ptr<ChainMember> clone() const override;
  void copy_state(const ChainMember& source) override;

  bool attach(ggml_backend_buffer_type_t buffer_type, int outputs) override;
  void build(ggml_context* context, ggml_cgraph* graph, llama_sampler_data& row) override;
  void set_input() override;

 private:
  // All that a clone takes over. A chain can change after it has accepted tokens, so the members
  // that need them keep them, and the track is made from them when a row arrives.
  struct State {
    std::uint64_t history_id;  // changes whenever the history does more than grow
    std::optional<std::uint32_t> random_seed;
    std::optional<std::uint32_t> prompt_key;  // stands in for a prompt that was never accepted
    std::vector<Token> history;
    std::optional<std::size_t> prompt_size;  // the history's size when the first row arrived
    std::uint32_t laps = 0;  // how often the history has reached the limit, and been halved
    Token id_limit = 0;      // above every id that was seen
    Segment tracked;
    std::uint64_t tracked_history = 0;
    std::optional<llama::Track> track;
  };

  [[nodiscard]] const State& historian_state() const;
  llama::Track& current_track();
  std::uint32_t stream_for(const Logits& row);

  std::shared_ptr<const Call> call_;
  Segment segment_;
  Place place_;
  State state_;
  std::unique_ptr<llama::Graph> graph_;
  Candidates survivors_;
};

}  // namespace tokendraw::dropin
