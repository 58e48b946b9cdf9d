#include "tokendraw/watermark.h"

#include "api/c/boundary.h"

namespace tokendraw::capi {
namespace {

std::string_view view_of(tokendraw_text text) {
  return {array(text.data, text.size, "text").data(), text.size};
}

void report(const Detection& found, tokendraw_detection* out) {
  write_back({sized(out, "out").struct_size, found.p_value, found.log10_p_value, found.score,
              found.n_scored},
             out);
}

}  // namespace
}  // namespace tokendraw::capi

using namespace tokendraw::capi;

tokendraw_result tokendraw_watermark_key(tokendraw_text text, uint64_t* out) {
  return guard(__func__,
               [&] { required(out, "out") = tokendraw::watermark_key_from(view_of(text)); });
}

tokendraw_result tokendraw_detect(const tokendraw_token* tokens, size_t count, uint64_t key,
                                  tokendraw_detection* out) {
  return guard(__func__,
               [&] { report(tokendraw::detect(array(tokens, count, "tokens"), key), out); });
}

tokendraw_result tokendraw_detect_text(const tokendraw_vocabulary* vocabulary, tokendraw_text text,
                                       uint64_t key, tokendraw_detection* out) {
  return guard(__func__, [&] {
    report(tokendraw::detect(view_of(text), required(vocabulary, "vocabulary").value, key), out);
  });
}
