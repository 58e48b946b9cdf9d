// Each size here comes from the code that makes the allocation, run without memory.
#include "api/checks.h"
#include "api/planned.h"
#include "api/sampler_impl.h"

namespace tokendraw {
namespace {

void check(const Workload& workload) {
  if (workload.role > Role::target) throw Error("role: unknown role");
  if (workload.sampler.backend > Backend::cuda_emulated) throw Error("backend: unknown back end");
  check_verification(workload.verification, false);
  within("sequences", workload.sequences, 1, kMaxSequences);
  within("draft_length", workload.draft_length, 0, kMaxDraft);
  within("set_size", workload.set_size, 1, kMaxVocabulary);
  within("context", workload.context, 1, kMaxHistory);
  checked_threads(workload.sampler.threads);
}

i64 drafted_tokens(const Workload& workload) {
  return workload.role == Role::target ? i64{workload.sequences} * workload.draft_length : 0;
}

i64 outputs_of(const Workload& workload) { return workload.sequences + drafted_tokens(workload); }

template <class T>
std::span<T> take(Arena& arena, i64 count) {
  T* data = arena.take<T>(count);
  return {data, data != nullptr ? static_cast<std::size_t>(count) : 0};
}

}  // namespace

std::array<std::size_t, 3> Lent::place(Arena& arena, const Workload& workload, i32 n_vocab) {
  std::array<std::size_t, 3> ends{};
  draws = take<Draw>(arena, outputs_of(workload));
  ends[0] = arena.size();
  const bool has_sets = workload.verification == Verification::block;
  sets = take<Candidate>(arena, has_sets ? drafted_tokens(workload) * workload.set_size : 0);
  ends[1] = arena.size();
  if (workload.sampler.backend != Backend::cpu) {
    const std::size_t bytes = workload.role == Role::target
                                  ? cuda::Device::verify_scratch_bytes(n_vocab, workload.sequences)
                                  : cuda::Device::scratch_bytes(n_vocab, workload.sequences);
    scratch = take<std::byte>(
        arena, static_cast<i64>(bytes + scratch_bytes_of(workload.head, workload.sequences)));
  }
  ends[2] = arena.size();
  return ends;
}

Plan plan_memory(const Request& request, const Workload& workload) {
  check(workload);
  const auto n_sequences = static_cast<std::size_t>(workload.sequences);
  const i32 n_threads = workload.sampler.threads;
  Plan plan{outputs_of(workload),
            {{{"scratch"}, {"sequences"}, {"outputs"}, {"draft_sets"}, {"bookkeeping"}, {"head"}}}};
  auto& [scratch, sequences, outputs, sets, bookkeeping, head] = plan.parts;
  if (workload.head != nullptr) {
    const Head::Info info = workload.head->info();
    head.host_bytes = info.host_bytes;
    head.device_bytes = info.device_bytes;
  }
  Arena measure;
  const auto ends = Lent().place(measure, workload, request.n_vocab());

  bookkeeping.host_bytes = sizeof(PlannedSampler) + sizeof(PlannedSampler::Impl);
  if (workload.sampler.backend == Backend::cpu) {
    scratch.host_bytes = cpu::Executor::scratch_bytes(request.n_vocab(), n_threads);
    sequences.host_bytes =
        n_sequences * (sizeof(Sequence) + sizeof(Sequence::Impl) +
                       Sequence::Impl::bytes_for(request.impl().needs, workload.context));
    outputs.host_bytes = ends[0];
    sets.host_bytes = ends[1] - ends[0];
    bookkeeping.host_bytes += sizeof(Sampler::Impl) + cpu::Executor::bookkeeping_bytes(n_threads) +
                              n_sequences * (sizeof(BatchRow) + sizeof(Draft));
  } else {
    scratch.device_bytes = ends[2] - ends[1];
    sequences.device_bytes = n_sequences * cuda::Device::sequence_bytes(request, workload.context) +
                             cuda::Device::shared_bytes(request);
    outputs.device_bytes = ends[0];
    sets.device_bytes = ends[1] - ends[0];
    bookkeeping.host_bytes += sizeof(Batch::Impl) + cuda::Device::host_bytes(workload.sequences);
    bookkeeping.device_bytes = cuda::Device::table_bytes(workload.sequences);
  }
  for (const Plan::Part& part : plan.parts) {
    plan.host_bytes += part.host_bytes;
    plan.device_bytes += part.device_bytes;
  }
  if (workload.budget && plan.total_bytes() > *workload.budget) {
    throw Error("budget: the plan needs " + std::to_string(plan.total_bytes()) +
                " bytes, and the budget is " + std::to_string(*workload.budget));
  }
  return plan;
}

std::int32_t most_sequences(const Request& request, Workload workload, std::size_t budget) {
  workload.budget.reset();
  i32 fits = 0;
  for (i32 most = kMaxSequences; fits < most;) {
    workload.sequences = (fits + most + 1) / 2;
    if (plan_memory(request, workload).total_bytes() <= budget) {
      fits = workload.sequences;
    } else {
      most = workload.sequences - 1;
    }
  }
  return fits;
}

}  // namespace tokendraw
