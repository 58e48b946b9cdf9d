#include "tools_loop/empty_model.h"

#include <ggml-cpp.h>
#include <unistd.h>

#include <filesystem>
#include <string>

#include "tokendraw/types.h"

namespace tokendraw::bench {

llama_model_ptr empty_model(std::int32_t n_vocab) {
  constexpr std::int64_t kWidth = 8;
  const gguf_context_ptr file(gguf_init_empty());
  gguf_set_val_str(file.get(), "general.architecture", "llama");
  gguf_set_val_str(file.get(), "tokenizer.ggml.model", "none");
  gguf_set_val_f32(file.get(), "llama.attention.layer_norm_rms_epsilon", 1e-5F);
  for (const auto& [key, value] : {std::pair<std::string, std::uint32_t>{"vocab_size", n_vocab},
                                   {"context_length", 256},
                                   {"block_count", 1},
                                   {"attention.head_count", 1},
                                   {"embedding_length", kWidth},
                                   {"feed_forward_length", kWidth}}) {
    gguf_set_val_u32(file.get(), ("llama." + key).c_str(), value);
  }
  const ggml_context_ptr tensors(
      ggml_init({.mem_size = n_vocab * kWidth * sizeof(float) + (1 << 20)}));
  const auto add = [&](const std::string& name, std::int64_t n_rows) {
    ggml_tensor* tensor = ggml_new_tensor_2d(tensors.get(), GGML_TYPE_F32, kWidth, n_rows);
    gguf_add_tensor(file.get(), ggml_set_zero(ggml_set_name(tensor, (name + ".weight").c_str())));
  };
  add("token_embd", n_vocab);
  for (const char* name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) add(name, 1);
  for (const std::string name :
       {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
    add("blk.0." + name, kWidth);
  }
  const std::string path =
      std::filesystem::temp_directory_path() / ("tokendraw-bench-" + std::to_string(getpid()));
  gguf_write_to_file(file.get(), path.c_str(), /*only_meta=*/false);
  llama_model_ptr model(llama_model_load_from_file(path.c_str(), llama_model_default_params()));
  std::filesystem::remove(path);
  if (model == nullptr) throw Error("llama.cpp cannot load the empty model");
  return model;
}

}  // namespace tokendraw::bench
