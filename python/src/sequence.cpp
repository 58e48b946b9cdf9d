#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "module.h"
#include "tokendraw/watermark.h"

namespace tokendraw::python {
namespace {

nb::list history_of(const Sequence& sequence) {
  nb::list tokens;
  for (const Token token : sequence.history()) tokens.append(token);
  return tokens;
}

nb::tuple fields_of(const Detection& found) {
  return nb::make_tuple(found.p_value, found.log10_p_value, found.score, found.n_scored);
}

}  // namespace

void bind_watermark(nb::module_& module) {
  module.def("watermark_key_in",
             [](std::string_view json) { return watermark_key_of(parse_settings(json)); });
  module.def("detect", [](const HostTokens& tokens, std::uint64_t key) {
    return fields_of(detect(span_of(tokens), key));
  });
  module.def("detect_text", [](std::string_view text, const Vocabulary& texts, std::uint64_t key) {
    return fields_of(detect(text, texts, key));
  });
}

void bind_sequence(nb::module_& module) {
  nb::class_<Sequence>(module, "Sequence")
      .def(
          "__init__",
          [](Sequence* self, const Request& request, std::optional<std::int32_t> capacity,
             std::uint32_t stream, bool can_rewind) {
            new (self) Sequence(request,
                                {.capacity = capacity, .stream = stream, .can_rewind = can_rewind});
          },
          nb::arg("request"), nb::arg("capacity").none(), nb::arg("stream"),
          nb::arg("can_rewind") = false)
      .def("accept_prompt",
           [](Sequence& self, const HostTokens& tokens) { self.accept_prompt(span_of(tokens)); })
      .def("accept", [](Sequence& self, const HostTokens& tokens) { self.accept(span_of(tokens)); })
      .def("follow", [](Sequence& self, const HostTokens& tokens) { self.follow(span_of(tokens)); })
      .def("save",
           [](const Sequence& self) {
             const std::vector<std::byte> saved = self.save();
             return nb::bytes(saved.data(), saved.size());
           })
      .def_static(
          "restore",
          [](const nb::bytes& saved) {
            return Sequence::restore({static_cast<const std::byte*>(saved.data()), saved.size()});
          })
      .def_prop_ro("n_tokens", [](const Sequence& self) { return self.history().size(); })
      .def("roll_back", &Sequence::roll_back)
      .def("set_seed", &Sequence::set_seed)
      .def_prop_ro("request", [](const Sequence& self) { return self.request(); })
      .def_prop_ro("seed", &Sequence::seed)
      .def_prop_ro("prompt_size", &Sequence::prompt_size)
      .def_prop_ro("n_held", &Sequence::n_held)
      .def_prop_ro("loop_period", &Sequence::loop_period)
      .def_prop_ro("is_thinking", &Sequence::is_thinking)
      .def_prop_ro("is_post_thinking",
                   [](const Sequence& self) { return &self.active_request() != &self.request(); })
      .def_prop_ro("history", history_of);
}

}  // namespace tokendraw::python
