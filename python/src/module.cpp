#include "module.h"

namespace nb = nanobind;
using namespace tokendraw;

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  // Cached vocabularies live until the interpreter ends.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  error.attr("__module__") = "tokendraw";
  error.attr("__doc__") = "A bad setting or argument. The message names it.";

  module.attr("VERSION") = TOKENDRAW_VERSION_TEXT;
  module.attr("MAX_VOCABULARY") = kMaxVocabulary;

  python::bind_schema(module);
  python::bind_request(module);
  python::bind_sequence(module);
  python::bind_watermark(module);
  python::bind_step(module);
  python::bind_score(module);
  python::bind_drafts(module);
  python::bind_plan(module);
  python::bind_batch(module);
  python::bind_head(module);
}
