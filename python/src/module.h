// tokendraw._core, a file a topic. Its callers in the package lock what they share between threads.
#pragma once

#include <nanobind/nanobind.h>

#include "tokendraw/sampler.h"

namespace tokendraw::python {

void bind_schema(nanobind::module_& module);
void bind_request(nanobind::module_& module);
void bind_sequence(nanobind::module_& module);
void bind_watermark(nanobind::module_& module);
void bind_step(nanobind::module_& module);
void bind_score(nanobind::module_& module);
void bind_drafts(nanobind::module_& module);
void bind_plan(nanobind::module_& module);
void bind_batch(nanobind::module_& module);
void bind_head(nanobind::module_& module);

}  // namespace tokendraw::python
