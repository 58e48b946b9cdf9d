// Runs a request on one of llama.cpp's candidate arrays.
#pragma once

#include <llama.h>

#include <optional>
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

// What an array of the whole vocabulary stands for, while its logits have not been computed.
struct HiddenRow {
  Logits row;                           // a head's
  std::span<const std::uint32_t> mask;  // of the entries that are not banned; empty: none is

  // Computes the logits of those entries.
  void write_into(llama_token_data_array& array) const;
};

// One thread's scratch. Servers make and clone samplers all the time, so those own none.
class Host {
 public:
  static Host& of_this_thread();

  Sampler& sampler(std::int32_t n_vocab, const SamplerOptions& options = {});

  // Runs the request on the array, which may be in any order. Leaves the survivors in it with their
  // probabilities, and selects one if asked. A failed row leaves one entry, and a line in the log.
  Status apply(Track& track, llama_token_data_array& array, bool selects,
               const SamplerOptions& options = {}, std::optional<HiddenRow> hidden = {});

 private:
  struct Job {
    Sampler& sampler;
    Sequence& sequence;
    split::StageSet done;
    std::uint32_t attempt;
    const std::optional<HiddenRow>& hidden;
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
