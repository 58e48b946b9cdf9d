#include "backend/cpu/kernel.h"

#include <utility>
#include <vector>

#include "numeric/standard_floats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernel.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): it includes this file again
#include <hwy/highway.h>

#include "backend/cpu/passes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {
namespace {

// Null for no mask. One that is short is copied, and gets a tail that bans its tokens.
const u32* whole_mask(Scratch& scratch, const Job& job) {
  const i32 n_words = ceil_div(job.program.n_vocab, 32);
  if (job.mask.empty()) return nullptr;
  if (std::ssize(job.mask) >= n_words) return job.mask.data();
  std::fill(std::ranges::copy(job.mask, scratch.mask).out, scratch.mask + n_words, 0);
  return scratch.mask;
}

// After a model's pass, each page of code that a step enters costs several misses. So the usual
// step is one function.
HWY_FLATTEN Draw run(Scratch& scratch, const Job& job) {
  const StandardFloats standard;
  const u32* mask = whole_mask(scratch, job);
  Step step =
      step_of(job.program, job.sequence, job.sequence.noise(job.task.attempt), mask, scratch.spare);
  Task task = job.task;
  task.resolve(job.program);
  // The plan is for the whole chain.
  const bool runs_all = task.first_stage == 0 && task.last_stage >= job.program.size;
  // A list of allowed tokens costs little as the mask of the read, and less still as a late edit.
  const bool is_late = runs_all && job.plan.route == Route::late_edits && job.plan.early_edits == 0;
  if (mask == nullptr && !is_late && task.first_stage == 0 &&
      lesser(task.last_stage, job.program.size) > 0) {
    job.program.stages[0].visit<FixedMasks>([&](const AllowedTokens& stage) {
      mask = stage.bits(step);
      task.first_stage = 1;
    });
  }
  return run_step(Passes(scratch, job, mask), step, job.program, task,
                  runs_all ? &job.plan : nullptr);
}

Search search(Scratch& scratch, const Job& job, const ScreenPlan& plan, const Search& before) {
  const u32* mask = whole_mask(scratch, job);
  Step step =
      step_of(job.program, job.sequence, job.sequence.noise(job.task.attempt), mask, scratch.spare);
  return SearchRound(Passes(scratch, job, mask), step, job.program, plan, before)
      .run(job.task.first_stage);
}

Digest digest(std::span<const Token> tokens, i32 position) {
  return VectorTeam::fold(static_cast<i32>(tokens.size()), Digest{},
                          [position, ids = tokens.data()](Digest& all, i32 i) {
                            all.hash += hash_term(position + i, ids[i]);
                            all.largest = greater(all.largest, static_cast<u32>(ids[i]));
                          });
}

}  // namespace
}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::cpu {

std::span<const Kernel> kernels() {
#define TOKENDRAW_KERNEL(name, choose) \
  Kernel { name, choose(run), choose(search), choose(digest) }
  static const auto supported =
      supported_kernels<Kernel>({TOKENDRAW_EACH_TARGET(TOKENDRAW_KERNEL)});
#undef TOKENDRAW_KERNEL
  return supported;
}

}  // namespace tokendraw::cpu
#endif
