#include "saved_head.h"

#include <cstring>

#include "io/npy.h"
#include "model/hub.h"
#include "output_layer/q8_0.h"

namespace tokendraw::bench {

SavedHead::SavedHead(const std::string& model, ggml_type type)
    : folder_(tools::cache_folder() + "/heads/" + model),
      states_(tools::read_npy(folder_ + "/states.npy")),
      bias_(tools::read_npy(folder_ + "/bias.npy")) {
  llama_backend_init();
  backend_.reset(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
  const Rows saved = tools::read_npy(folder_ + "/weight.npy").to_f32();
  const auto n_vocab = static_cast<std::int32_t>(saved.count());
  const auto width = static_cast<std::int32_t>(saved.width());
  const std::size_t row_bytes = ggml_row_size(type, width);
  context_.reset(ggml_init({.mem_size = (row_bytes + 4) * n_vocab + (4 << 20)}));
  ggml_tensor* weights = ggml_new_tensor_2d(context_.get(), type, width, n_vocab);
  ggml_quantize_chunk(type, saved.data<float>(), weights->data, 0, n_vocab, width, nullptr);
  hidden_ = ggml_new_tensor_1d(context_.get(), GGML_TYPE_F32, width);
  graph_ = ggml_new_graph(context_.get());
  ggml_build_forward_expand(graph_, ggml_mul_mat(context_.get(), weights, hidden_));
  layer_ = {.weights = weights->data,
            .n_vocab = n_vocab,
            .width = width,
            .type = DType::f16,
            .row_bytes = static_cast<std::int64_t>(row_bytes),
            .decode = type == GGML_TYPE_Q8_0 ? llama::decode_q8_0 : nullptr,
            .bias = bias_.width() > 1 ? bias_.data<float>() : nullptr};
}

Head SavedHead::head(HeadOptions options, bool has_screen) const {
  if (!has_screen) return Head(layer_, std::move(options));
  options.cache = folder_;
  options.calibration = [&] {
    const Rows saved = tools::read_npy(folder_ + "/calibration.npy");
    return std::vector(saved.data<float>(), saved.data<float>(saved.count()));
  };
  return Head(layer_, std::move(options));
}

std::span<const float> SavedHead::multiply(const Logits& state, int threads) const {
  std::memcpy(hidden_->data, state.data, ggml_nbytes(hidden_));
  ggml_backend_reg_t registry =
      ggml_backend_dev_backend_reg(ggml_backend_get_device(backend_.get()));
  reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
      registry, "ggml_backend_set_n_threads"))(backend_.get(), threads);
  ggml_backend_graph_compute(backend_.get(), graph_);
  return {static_cast<const float*>(ggml_graph_node(graph_, -1)->data),
          static_cast<std::size_t>(layer_.n_vocab)};
}

}  // namespace tokendraw::bench
