// A llama_sampler as a C++ class.
#pragma once

#include <llama.h>

#include <memory>
#include <string>

namespace tokendraw::llama {

// One member of a llama.cpp chain. What a method throws is logged and never reaches the host.
class ChainMember {
 public:
  ChainMember() = default;
  ChainMember(const ChainMember&) = default;
  ChainMember& operator=(const ChainMember&) = default;
  virtual ~ChainMember() = default;

  [[nodiscard]] virtual const char* name() const = 0;
  // Asked once. A member that does not is never given a token.
  [[nodiscard]] virtual bool takes_tokens() const { return true; }
  virtual void accept(llama_token token) = 0;
  virtual void apply(llama_token_data_array& candidates) = 0;
  virtual void reset() = 0;
  // A clone is attached to no graph.
  [[nodiscard]] virtual std::unique_ptr<ChainMember> clone() const = 0;
  // Takes the state of a member of the same class, and stays attached to its own graph.
  virtual void copy_state(const ChainMember& source) = 0;

  // Returns whether the member goes into the graph. Its chain then never calls `apply`.
  virtual bool attach(ggml_backend_buffer_type_t /*buffer_type*/, int /*outputs*/) { return false; }
  virtual void build(ggml_context* /*context*/, ggml_cgraph* /*graph*/,
                     llama_sampler_data& /*row*/) {}
  virtual void set_input() {}
};

// For a libllama that may differ from the llama.h that this was compiled against: whether it tells
// `backend_init` how many outputs a sequence has. Call it before any sampler is made.
void set_backend_init_takes_outputs(bool takes_outputs);

// The sampler owns the member.
llama_sampler* to_sampler(std::unique_ptr<ChainMember> member);

// Null for any other sampler.
ChainMember* chain_member_of(const llama_sampler* sampler);

// Writes a line to llama.cpp's log.
void log(ggml_log_level level, const std::string& message);

}  // namespace tokendraw::llama
