// Runs a request on one of llama.cpp's candidate arrays.
#pragma once

#include <llama.h>

#include <span>
#include <vector>

#include "adapter/track.h"
#include "graph/marker.h"
#include "tokendraw/head.h"

namespace tokendraw::llama {

// The array as a row, which reads it in place.
Logits row_of(const llama_token_data_array& array);
// One more than the largest id. For a whole vocabulary in order, it looks at the last entry alone.
std::int32_t id_limit_of(const llama_token_data_array& array);

// The row that an array stands for, while it has room for each token but has not been filled.
struct DeferredRow {
  Logits row;                           // logits in f32, or a head's row
  std::span<const std::uint32_t> mask;  // of a head's tokens that are not banned; empty: none is
  bool is_pending = true;               // until the array holds candidates

  // Fills the array as llama.cpp would have.
  void write_into(llama_token_data_array& array);
};

// One thread's scratch. Servers make and clone samplers all the time, so those own none.
class Host {
 public:
  static Host& of_this_thread();

  Sampler& sampler(std::int32_t n_vocab, const SamplerOptions& options = {});

  // Runs the request on the array, which may be in any order. Leaves the survivors in it with their
  // probabilities, and selects one if asked. A failed row leaves one entry, and a line in the log.
  Status apply(Track& track, llama_token_data_array& array, bool selects,
               const SamplerOptions& options = {}, DeferredRow* deferred = nullptr);

 private:
  struct Job {
    Sampler& sampler;
    Sequence& sequence;
    split::StageSet done;
    std::uint32_t attempt;
    DeferredRow* deferred;
  };

  Draw draw_into(const Job& job, llama_token_data_array& array);
  void write_ranked(std::int32_t count, llama_token_data_array& array) const;
  void write_processed(llama_token_data_array& array) const;

  std::vector<std::pair<SamplerOptions, Sampler>> samplers_;
  std::vector<Candidate> ranked_;
  std::vector<float> processed_;
  bool many_survived_ = false;  // last time: a guess that only saves time
};

}  // namespace tokendraw::llama
