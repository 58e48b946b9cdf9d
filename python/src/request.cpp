#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "module.h"

namespace tokendraw::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

void make_vocabulary(Vocabulary* self, const std::vector<nb::bytes>& texts,
                     const nb::callable& tokenize, std::vector<Token> end_tokens) {
  std::vector<std::string> strings;
  strings.reserve(texts.size());
  for (const nb::bytes& text : texts) strings.emplace_back(text.c_str(), text.size());
  // Requests are parsed with the GIL held, and nothing else tokenizes.
  const auto call = [tokenize](std::string_view text) {
    const nb::bytes given = bytes_of(text);
    const nb::object tokens = nb::steal(or_sleep_at_exit(
        [&] { return PyObject_CallFunctionObjArgs(tokenize.ptr(), given.ptr(), nullptr); }));
    if (!tokens.is_valid()) throw nb::python_error();
    return nb::cast<std::vector<Token>>(tokens);
  };
  new (self) Vocabulary(std::move(strings), call, std::move(end_tokens));
}

std::vector<std::string_view> stage_names(const Request& request) {
  std::vector<std::string_view> names;
  for (const Stage stage : request.stages()) names.push_back(name_of(stage));
  return names;
}

}  // namespace

void bind_request(nb::module_& module) {
  module.def("canonical_name", canonical_name);

  nb::class_<Vocabulary>(module, "Vocabulary")
      .def("__init__", make_vocabulary)
      .def("__len__", &Vocabulary::size)
      .def("text", [](const Vocabulary& self, Token token) { return bytes_of(self.text(token)); });

  nb::class_<Request>(module, "Request")
      .def(
          "__init__",
          [](Request* self, std::string_view json, std::int32_t n_vocab, const Vocabulary* texts,
             std::string_view overrides, std::vector<std::string> handled) {
            new (self)
                Request(Request::from_json(json, n_vocab, texts, {overrides, std::move(handled)}));
          },
          "json"_a, "n_vocab"_a, "vocabulary"_a.none(), "overrides"_a, "handled"_a)
      .def_prop_ro("inactive",
                   [](const Request& self) {
                     nb::dict reasons;
                     for (const auto& [setting, reason] : self.inactive())
                       reasons[nb::cast(setting)] = reason;
                     return reasons;
                   })
      .def_prop_ro("passed_over", [](const Request& self) { return self.settings().passed_over; })
      .def_prop_ro("n_vocab", &Request::n_vocab)
      .def_prop_ro("stages", stage_names)
      .def_prop_ro("post_thinking", &Request::post_thinking, nb::rv_policy::copy)
      .def_prop_ro("n_probs", [](const Request& self) { return self.settings().n_probs; })
      .def_prop_ro("post_sampling_probs",
                   [](const Request& self) { return self.settings().post_sampling_probs; });
}

}  // namespace tokendraw::python
