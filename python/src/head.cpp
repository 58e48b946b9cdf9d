#include "tokendraw/head.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "gil.h"
#include "module.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using States = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;

Memory memory_of(Backend backend) { return backend == Backend::cuda ? Memory::cuda : Memory::host; }

// The package keeps the weights and the bias alive, and has checked their shapes.
void make_head(Head* self, Backend backend, const Input& weight, const Dense<const float>& bias,
               float scale, float soft_cap, std::optional<nb::callable> calibration, double risk,
               bool draft, std::string cache, std::int32_t threads, std::string simd,
               bool shows_progress) {
  const Rows rows = rows_of("weight", weight, memory_of(backend));
  const DType type = logits_type(weight, "weight");
  const OutputLayer layer{.weights = rows.data,
                          .n_vocab = rows.count,
                          .width = static_cast<std::int32_t>(rows.width),
                          .type = type,
                          .row_bytes = rows.stride * static_cast<std::int64_t>(size_of(type)),
                          .bias = bias.data(),
                          .scale = scale,
                          .soft_cap = soft_cap,
                          .backend = backend};
  HeadOptions options{.risk = risk,
                      .draft = draft,
                      .cache = std::move(cache),
                      .threads = threads,
                      .simd = std::move(simd)};
  if (shows_progress) options.progress = print_progress;
  if (calibration) {
    options.calibration = [&calibration] {
      const nb::gil_scoped_acquire gil;
      const auto states = nb::cast<States>((*calibration)());
      return std::vector(states.data(), states.data() + states.size());
    };
  }
  const ReleasedGil released;
  new (self) Head(layer, std::move(options));
}

Logits states_in(const Head& head, const Input& hidden) {
  const Rows rows = rows_of("hidden", hidden, memory_of(head.layer().backend));
  return {rows.data, rows.count * rows.width, logits_type(hidden, "hidden")};
}

}  // namespace

void bind_head(nb::module_& module) {
  module.attr("MAX_WIDTH") = kMaxWidth;
  module.attr("ROWS_AT_ONCE") = Head::kRowsAtOnce;
  module.attr("CALIBRATION_TEXT") = calibration_text();
  module.def("screen_cache", screen_cache);
  nb::class_<Head>(module, "Head")
      .def("__init__", make_head, "backend"_a, "weight"_a.noconvert(), "bias"_a.noconvert().none(),
           "scale"_a, "soft_cap"_a, "calibration"_a.none(), "risk"_a, "draft"_a, "cache"_a,
           "threads"_a, "simd"_a, "shows_progress"_a)
      .def("write_logits",
           [](const Head& self, const Input& hidden, const Dense<float>& out,
              std::uintptr_t stream) {
             const Logits states = states_in(self, hidden);
             const ReleasedGil released;
             self.logits(states, {out.data(), out.size()}, stream_of(stream));
           })
      .def("write_bounds",
           [](const Head& self, const Input& hidden, const Dense<float>& out) {
             const Logits states = states_in(self, hidden);
             const ReleasedGil released;
             self.bounds(states, {out.data(), out.size()});
           })
      .def("expect",
           [](const Head& self, const Input& hidden) {
             const Logits states = states_in(self, hidden);
             const ReleasedGil released;
             self.expect(states);
           })
      .def("set_threads", &Head::set_threads, nb::call_guard<ReleasedGil>())
      .def("info", [](const Head& self) {
        const Head::Info info = self.info();
        return nb::make_tuple(info.bits, info.from_cache, info.expected_share, info.screen_bytes,
                              info.host_bytes, info.device_bytes, info.rows, info.exact_logits);
      });
}

}  // namespace tokendraw::python
