// tokendraw for programs that use llama.cpp. docs/llama-cpp.md is the manual.
#pragma once

#include <llama-cpp.h>

#include <string_view>
#include <vector>

#include "tokendraw/tokendraw.hpp"

namespace tokendraw::llama {

// The model's token texts as llama.cpp's DRY sees them, its tokenizer and its end-of-generation
// tokens. The result must not outlive the model.
TOKENDRAW_API Vocabulary make_vocabulary(const llama_vocab* vocab);

struct AdapterOptions {
  SamplerOptions sampler;
  // On ggml's CPU device, narrow the row with tokendraw's kernels rather than ggml's operators.
  bool own_operator = true;
};

// A sampler that runs the whole request and selects a token. It can be sampled from, end a chain,
// or be given to llama_set_sampler. Tokens that it accepts before its first row are the prompt.
TOKENDRAW_API llama_sampler_ptr make_sampler(const Request& request,
                                             const AdapterOptions& options = {});

// The same, going on from a sequence's history and seed.
TOKENDRAW_API llama_sampler_ptr make_sampler(const Sequence& start,
                                             const AdapterOptions& options = {});

// The same, from a JSON request. Throws Error, naming the field at fault.
TOKENDRAW_API llama_sampler_ptr make_sampler(const llama_vocab* vocab, std::string_view request);

// The calls below take a sampler from make_sampler, or a clone of one, and throw Error for another.

// llama_sampler_sample without its candidate array. A token whose status is ok is accepted, by the
// grammar too. A grammar or a mask needs the whole row, so it is refused after a graph narrowed it.
TOKENDRAW_API Draw sample(llama_sampler* sampler, llama_context* context, std::int32_t index = -1,
                          llama_sampler* grammar = nullptr, const DrawOptions& options = {});

// Its history and seed, valid until the sampler is reset or freed.
TOKENDRAW_API const Sequence& sequence_of(const llama_sampler* sampler);

// How its latest row ended. llama.cpp aborts unless a token is selected, so a failed row has one
// too.
TOKENDRAW_API Status status_of(const llama_sampler* sampler);

// The first of its request's stages that are in its graph. The host runs the rest.
TOKENDRAW_API std::vector<Stage> graph_stages(const llama_sampler* sampler);

}  // namespace tokendraw::llama
