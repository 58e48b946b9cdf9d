#include "tokendraw/plan.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "drafts.h"
#include "module.h"
#include "tokendraw/head.h"

namespace tokendraw::python {
namespace {

void make_workload(Workload* self, bool is_draft, std::int32_t sequences, std::int32_t draft_length,
                   std::string_view verification, std::int32_t set_size, std::int32_t context,
                   std::int32_t threads, bool on_gpu, const Head* head) {
  new (self)
      Workload{.role = is_draft ? Role::draft : Role::target,
               .sequences = sequences,
               .draft_length = draft_length,
               .verification = verification_named(verification),
               .set_size = set_size,
               .context = context,
               .sampler = {.threads = threads, .backend = on_gpu ? Backend::cuda : Backend::cpu},
               .head = head};
}

// The outputs, and each part's host and device bytes by its name.
nb::tuple plan_of(Workload workload, const Request& request, std::optional<std::size_t> budget) {
  workload.budget = budget;
  const Plan plan = plan_memory(request, workload);
  nb::dict parts;
  for (const Plan::Part& part : plan.parts) {
    parts[nb::cast(part.name)] = nb::make_tuple(part.host_bytes, part.device_bytes);
  }
  return nb::make_tuple(plan.outputs, parts);
}

}  // namespace

void bind_plan(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Workload>(module, "Workload")
      .def("__init__", make_workload, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("plan", plan_of, "request"_a, "budget"_a.none())
      .def("most_sequences", [](const Workload& self, const Request& request, std::size_t budget) {
        return most_sequences(request, self, budget);
      });
}

}  // namespace tokendraw::python
