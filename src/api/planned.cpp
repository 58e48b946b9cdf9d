#include "api/planned.h"

#include "api/checks.h"
#include "backend/sequence_impl.h"

namespace tokendraw {
namespace {

void require_planned(const char* what, i64 asked, i64 planned) {
  if (asked <= planned) return;
  throw Error(std::string(what) + ": the call needs " + std::to_string(asked) +
              ", and the plan has " + std::to_string(planned));
}

// A null sequence is left for the call itself to refuse.
void require_room(const Workload& workload, const Sequence* sequence, i64 n_new) {
  if (sequence == nullptr) return;
  require_planned("context", std::ssize(sequence->history()) + n_new, workload.context);
}

void require_rows(const Workload& workload, const Plan& plan, std::span<const BatchRow> rows) {
  require_planned("outputs", std::ssize(rows), plan.outputs);
  for (const BatchRow& row : rows) require_room(workload, row.sequence, 1);
}

// For DeviceStep and DeviceDrafts.
template <class Call>
const Call& with_scratch(Call& call, const Lent& lent) {
  call.scratch = lent.scratch.data();
  call.scratch_bytes = lent.scratch.size();
  return call;
}

template <class T>
T& present(std::optional<T>& sampler, const char* backend) {
  if (sampler) return *sampler;
  throw Error(std::string("backend: this call needs a plan for ") + backend);
}

}  // namespace

PlannedSampler::PlannedSampler(const Request& request, const Workload& workload) {
  const Plan plan = plan_memory(request, workload);
  impl_ = std::make_unique<Impl>(Impl{workload, plan});
  Impl& made = *impl_;
  Sequence first(request, {.capacity = workload.context});
  const auto numbered = [&](i32 i) -> const Sequence& {
    first.impl().state.stream = static_cast<u32>(i);
    return first;
  };

  Arena measure;
  made.lent.place(measure, workload, request.n_vocab());
  std::byte* memory = nullptr;
  if (workload.sampler.backend == Backend::cpu) {
    made.host.emplace(request.n_vocab(), workload.sampler);
    made.sequences.reserve(static_cast<std::size_t>(workload.sequences));
    for (i32 i = 1; i < workload.sequences; ++i) made.sequences.push_back(numbered(i));
    numbered(0);
    made.sequences.insert(made.sequences.begin(), std::move(first));
    made.rows.resize(made.sequences.size());
    made.drafts.resize(made.sequences.size());
    made.host_memory = Buffer(measure.size());
    memory = made.host_memory.data();
  } else {
    DeviceSampler& device = made.device.emplace(request.n_vocab(), workload.sequences,
                                                DeviceOptions{workload.sampler.backend});
    cuda::Runtime& runtime = static_cast<cuda::Device&>(*device.impl().store).runtime();
    for (i32 i = 0; i < workload.sequences; ++i) device.join(i, numbered(i));
    made.device_memory = cuda::DeviceMemory(runtime, measure.size());
    memory = made.device_memory.data();
    // Later calls may come on any stream.
    runtime.wait(nullptr);
  }
  Arena arena(memory);
  made.lent.place(arena, workload, request.n_vocab());
}

PlannedSampler::PlannedSampler(PlannedSampler&& other) noexcept = default;
PlannedSampler& PlannedSampler::operator=(PlannedSampler&& other) noexcept = default;
PlannedSampler::~PlannedSampler() = default;

const Plan& PlannedSampler::plan() const { return impl_->plan; }
std::span<Draw> PlannedSampler::draws() const { return impl_->lent.draws; }
std::span<Candidate> PlannedSampler::sets() const { return impl_->lent.sets; }

Sequence& PlannedSampler::sequence(std::int32_t index) const {
  present(impl_->host, "cpu");
  const i32 last = impl_->workload.sequences - 1;
  return impl_->sequences[static_cast<std::size_t>(within("sequence", index, 0, last))];
}

std::span<BatchRow> PlannedSampler::rows() const { return impl_->rows; }
std::span<Draft> PlannedSampler::drafts() const { return impl_->drafts; }

void PlannedSampler::sample(std::span<BatchRow> rows) {
  require_rows(impl_->workload, plan(), rows);
  present(impl_->host, "cpu").sample(rows);
}

void PlannedSampler::propose(std::span<BatchRow> rows, std::int32_t n_drafted) {
  require_rows(impl_->workload, plan(), rows);
  tokendraw::propose(present(impl_->host, "cpu"), rows, n_drafted);
}

void PlannedSampler::verify(std::span<Draft> drafts) {
  i64 outputs = 0;
  for (const Draft& draft : drafts) outputs += std::ssize(draft.tokens) + 1;
  require_planned("outputs", outputs, plan().outputs);
  for (const Draft& draft : drafts) {
    require_room(impl_->workload, draft.sequence, std::ssize(draft.tokens) + 1);
  }
  tokendraw::verify(present(impl_->host, "cpu"), drafts, impl_->workload.verification);
}

DeviceSampler& PlannedSampler::device() const { return present(impl_->device, "cuda"); }

void PlannedSampler::step(DeviceStep step) {
  require_planned("outputs", step.n_rows, plan().outputs);
  require_planned("sequences", step.n_rows, impl_->workload.sequences);
  device().step(with_scratch(step, impl_->lent));
}

void PlannedSampler::propose(DeviceStep step, std::int32_t n_drafted) {
  require_planned("outputs", step.n_rows, plan().outputs);
  require_planned("sequences", step.n_rows, impl_->workload.sequences);
  tokendraw::propose(device(), with_scratch(step, impl_->lent), n_drafted);
}

void PlannedSampler::verify(DeviceDrafts drafts) {
  require_planned("outputs", drafts.n_sequences * (i64{drafts.draft_length} + 1), plan().outputs);
  require_planned("sequences", drafts.n_sequences, impl_->workload.sequences);
  tokendraw::verify(device(), with_scratch(drafts, impl_->lent), impl_->workload.verification);
}

}  // namespace tokendraw
