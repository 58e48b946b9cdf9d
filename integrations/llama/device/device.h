// Runs a sampler chain's graph on a ggml device the way a llama_context does, but with no model.
#pragma once

#include <ggml-cpp.h>
#include <llama.h>

#include <span>
#include <string>
#include <vector>

namespace tokendraw::llama {

// Sends llama.cpp's warnings and errors, and nothing else, to standard error.
void log_only_problems();

class Device {
 public:
  // The device that ggml lists under this name, in any case. Throws Error, naming the others.
  explicit Device(const std::string& name = "CPU");

  static std::vector<std::string> names();

  [[nodiscard]] std::string name() const { return ggml_backend_dev_name(device_); }
  [[nodiscard]] bool is_cpu() const {
    return ggml_backend_dev_type(device_) == GGML_BACKEND_DEVICE_TYPE_CPU;
  }
  [[nodiscard]] bool is_gpu() const {
    return !is_cpu() && ggml_backend_dev_type(device_) != GGML_BACKEND_DEVICE_TYPE_ACCEL;
  }
  [[nodiscard]] ggml_backend_ptr open() const;

 private:
  ggml_backend_dev_t device_;
};

// A row as llama_sampler_sample hands it to a chain. The result points into `storage`.
llama_token_data_array fill_candidates(std::span<const float> logits,
                                       std::vector<llama_token_data>& storage);

class GraphRunner {
 public:
  // Attaches a chain that was never attached before. It must outlive the runner.
  GraphRunner(const Device& device, llama_sampler* chain, std::int32_t n_vocab);

  // Whether the device does any of the chain's work.
  [[nodiscard]] bool offloaded() const;

  void upload(std::span<const float> logits);
  // Runs the graph on the uploaded row, which it may overwrite. The result lasts until the next
  // call.
  llama_token_data_array narrow();
  // The same, and then the rest of the chain on the host.
  llama_token_data_array apply();

 private:
  llama_sampler* chain_;
  ggml_context_ptr context_;
  ggml_gallocr_ptr allocator_;
  // Its own, and closed first: Mesa 22's Vulkan driver reads buffers that earlier graphs had bound.
  ggml_backend_ptr backend_;
  ggml_cgraph* graph_;
  ggml_tensor* row_;
  llama_sampler_data outputs_;
  std::vector<llama_token_data> candidates_;
};

}  // namespace tokendraw::llama
