// Runs a request on one of llama.cpp's candidate arrays.
#pragma once

#include <llama.h>

#include <span>
#include <vector>

#include "adapter/contenders.h"
#include "adapter/track.h"
#include "graph/marker.h"
#include "tokendraw/sampler.h"

namespace tokendraw::llama {

// One thread's scratch. Servers make and clone samplers all the time, so those own none.
class Host {
 public:
  static Host& of_this_thread();

  Sampler& sampler(std::int32_t n_vocab, const SamplerOptions& options = {});

  // Takes the row from an array in any order, or from a row of logits by id.
  // With a track, it may leave out tokens that cannot survive the track's request.
  void read(const llama_token_data_array& array, Track* track = nullptr);
  void read(std::span<const float> logits);
  // One more than the largest id that was read.
  [[nodiscard]] std::int32_t id_limit() const { return id_limit_; }
  // The row that was read, without ids from n_vocab on.
  Logits row(std::int32_t n_vocab);

  // Runs the request on the array that was read. Leaves the survivors in it with their
  // probabilities, and selects one if asked. A failed row leaves one entry, and a line in the log.
  Status apply(Track& track, llama_token_data_array& array, bool selects,
               const SamplerOptions& options = {});

 private:
  struct Job {
    Sampler& sampler;
    Sequence& sequence;
    split::StageSet done;
    std::uint32_t attempt;
  };

  Draw draw_into(const Job& job, llama_token_data_array& array);
  void write_ranked(std::int32_t count, llama_token_data_array& array) const;
  void write_processed(llama_token_data_array& array) const;

  std::vector<std::pair<SamplerOptions, Sampler>> samplers_;
  Contenders contenders_;
  std::vector<float> logits_;
  std::vector<Token> ids_;
  bool in_order_ = true;  // and so ids_ is not used
  std::int32_t id_limit_ = 0;
  std::vector<Candidate> ranked_;
  std::vector<float> processed_;
  bool many_survived_ = false;  // last time: a guess that only saves time
};

}  // namespace tokendraw::llama
