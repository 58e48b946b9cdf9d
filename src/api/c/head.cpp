#include "api/c/boundary.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

OutputLayer layer_of(const tokendraw_head_options& given) {
  return {.weights = given.weights,
          .n_vocab = given.n_vocab,
          .width = given.width,
          .type = enumerator(given.dtype, DType::bf16, "dtype"),
          .row_bytes = given.row_bytes,
          .decode = given.decode,
          .bias = given.bias,
          .scale = given.scale != 0 ? given.scale : 1,
          .soft_cap = given.soft_cap,
          .backend = enumerator(given.backend, Backend::cuda_emulated, "backend")};
}

HeadOptions head_options_of(const tokendraw_head_options& given) {
  HeadOptions options{.risk = given.risk, .draft = given.draft};
  if (given.calibration != nullptr || given.n_calibration > 0) {
    options.calibration = [states = array(given.calibration, given.n_calibration, "calibration")] {
      return std::vector(states.begin(), states.end());
    };
  }
  if (given.cache != nullptr) options.cache = given.cache;
  if (given.threads != 0) options.threads = given.threads;
  if (given.simd != nullptr) options.simd = given.simd;
  if (given.progress != nullptr)
    options.progress = std::bind_front(given.progress, given.user_data);
  return options;
}

}  // namespace

tokendraw_result tokendraw_head_new(const tokendraw_head_options* options, tokendraw_head** out) {
  return create(__func__, out, [&] {
    const auto given = sized(options, "options");
    return Head(layer_of(given), head_options_of(given));
  });
}

void tokendraw_head_free(tokendraw_head* head) { delete head; }

tokendraw_result tokendraw_head_describe(const tokendraw_head* head, tokendraw_head_info* info) {
  return guard(__func__, [&] {
    const Head::Info found = required(head, "head").value.info();
    write_back(
        {sized(info, "info").struct_size, found.bits, found.from_cache, found.expected_share,
         found.screen_bytes, found.host_bytes, found.device_bytes, found.rows, found.exact_logits},
        info);
  });
}

tokendraw_result tokendraw_head_logits(const tokendraw_head* head, const void* hidden,
                                       size_t n_hidden, int32_t dtype, float* out, size_t n_out,
                                       void* stream) {
  return guard(__func__, [&] {
    required(head, "head")
        .value.logits({hidden, n_hidden, enumerator(dtype, DType::bf16, "dtype")},
                      array(out, n_out, "out"), stream);
  });
}

tokendraw_result tokendraw_head_scratch_bytes(const tokendraw_head* head, int32_t n_rows,
                                              size_t* out) {
  return guard(__func__,
               [&] { required(out, "out") = required(head, "head").value.scratch_bytes(n_rows); });
}
