#include "api/c/rows.h"
#include "api/checks.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

// So a plan covers the handle, and a lent sequence can pass for one.
static_assert(sizeof(tokendraw_planned) == sizeof(PlannedSampler));
static_assert(sizeof(tokendraw_sequence) == sizeof(Sequence));
static_assert(Plan().parts.size() <= std::extent_v<decltype(tokendraw_plan::parts)>);

Workload workload_of(const tokendraw_workload* workload) {
  const auto given = sized(workload, "workload");
  const bool drafts = within("role", given.role, TOKENDRAW_ROLE_TARGET, TOKENDRAW_ROLE_DRAFT) ==
                      TOKENDRAW_ROLE_DRAFT;
  Workload chosen{.role = drafts ? Role::draft : Role::target,
                  .draft_length = given.draft_length,
                  .verification = verification_of(given.verification),
                  .sampler = options_of(given.sampler),
                  .head = head_of(given.head)};
  if (given.sequences != 0) chosen.sequences = given.sequences;
  if (given.set_size != 0) chosen.set_size = given.set_size;
  if (given.context != 0) chosen.context = given.context;
  if (given.has_budget) chosen.budget = given.budget;
  return chosen;
}

template <class T>
std::span<T> planned_room(std::span<T> room, std::size_t count) {
  require_size("plan", room.size(), count, "sequences");
  return room.first(count);
}

}  // namespace

tokendraw_result tokendraw_plan_memory(const tokendraw_request* request,
                                       const tokendraw_workload* workload, tokendraw_plan* plan) {
  return guard(__func__, [&] {
    const std::size_t struct_size = sized(plan, "plan").struct_size;
    const Plan made = plan_memory(required(request, "request").value, workload_of(workload));
    tokendraw_plan whole{struct_size, made.outputs, made.host_bytes, made.device_bytes,
                         made.total_bytes()};
    for (const Plan::Part& part : made.parts) {
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
      whole.parts[whole.n_parts++] = {part.name.data(), part.host_bytes, part.device_bytes};
    }
    write_back(whole, plan);
  });
}

tokendraw_result tokendraw_most_sequences(const tokendraw_request* request,
                                          const tokendraw_workload* workload, size_t budget,
                                          int32_t* out) {
  return guard(__func__, [&] {
    required(out, "out") =
        most_sequences(required(request, "request").value, workload_of(workload), budget);
  });
}

tokendraw_result tokendraw_planned_new(const tokendraw_request* request,
                                       const tokendraw_workload* workload,
                                       tokendraw_planned** out) {
  return create(__func__, out, [&] {
    const Workload chosen = workload_of(workload);
    if (chosen.sampler.backend != Backend::cpu) {
      throw Error("backend: a planned sampler on a device needs the C++ API");
    }
    return PlannedSampler(required(request, "request").value, chosen);
  });
}

void tokendraw_planned_free(tokendraw_planned* planned) { delete planned; }

tokendraw_result tokendraw_planned_sequence(tokendraw_planned* planned, int32_t index,
                                            tokendraw_sequence** out) {
  return guard(__func__, [&] {
    Sequence& sequence = required(planned, "planned").value.sequence(index);
    required(out, "out") = reinterpret_cast<tokendraw_sequence*>(&sequence);
  });
}

tokendraw_new_token* tokendraw_planned_new_tokens(tokendraw_planned* planned) {
  return reinterpret_cast<tokendraw_new_token*>(planned->value.draws().data());
}

tokendraw_candidate* tokendraw_planned_sets(tokendraw_planned* planned) {
  return reinterpret_cast<tokendraw_candidate*>(planned->value.sets().data());
}

tokendraw_result tokendraw_planned_sample(tokendraw_planned* planned, tokendraw_row* rows,
                                          size_t n_rows) {
  return guard(__func__, [&] {
    PlannedSampler& sampler = required(planned, "planned").value;
    run_batch(rows, "rows", planned_room(sampler.rows(), n_rows),
              [&](auto ours) { sampler.sample(ours); });
  });
}

tokendraw_result tokendraw_planned_propose(tokendraw_planned* planned, tokendraw_row* rows,
                                           size_t n_rows, int32_t n_drafted) {
  return guard(__func__, [&] {
    PlannedSampler& sampler = required(planned, "planned").value;
    run_batch(rows, "rows", planned_room(sampler.rows(), n_rows),
              [&](auto ours) { sampler.propose(ours, n_drafted); });
  });
}

tokendraw_result tokendraw_planned_verify(tokendraw_planned* planned, tokendraw_draft* drafts,
                                          size_t n_drafts) {
  return guard(__func__, [&] {
    PlannedSampler& sampler = required(planned, "planned").value;
    run_batch(drafts, "drafts", planned_room(sampler.drafts(), n_drafts),
              [&](auto ours) { sampler.verify(ours); });
  });
}
