// A head's kernels; backend/cuda/head/launch.h gives their order.
#pragma once

#include "backend/cuda/head/launch.h"
#include "backend/cuda/passes/passes.h"
#include "backend/cuda/passes/read.h"

namespace tokendraw::cuda {

// Neighbouring threads each keep one of a product's partial sums. They all return the product.
template <class Hw, class State>
TD_FN float product_of(const Matrix& matrix, i32 index, State state) {
  const void* row = matrix.row(index);
  float sum = 0;
  TD_UNROLL_BY_8
  for (i32 i = Hw::thread() % kPartialSums; i < matrix.width; i += kPartialSums)
    sum += element(row, matrix.type, i) * state(i);
  TD_UNROLL
  for (i32 half = kPartialSums / 2; half > 0; half /= 2) sum += shuffled<Hw>(sum, half);
  return sum;
}

template <class Hw>
TD_FN void run_block(const ProductLaunch& launch) {
  using Kind = ProductLaunch::Kind;
  constexpr i32 kAtOnce = Hw::kThreads / kPartialSums;
  const HeadRows& rows = launch.rows;
  const i32 row = Hw::row() % rows.count;
  const RowJob job = rows.job(row);
  if (job.row < 0) return;
  const HeadRow own = rows.at(row);
  const bool transforms = launch.kind == Kind::transform;
  const bool refines = launch.kind == Kind::wanted_logits;
  const Matrix matrix = transforms ? rows.screen.transform_matrix() : rows.weights;
  const Token* ids = refines ? own.work->search.wanted : nullptr;
  const i32 count = refines ? own.work->search.n_wanted : matrix.n_rows;
  float* out = transforms ? own.z : refines ? own.logits : launch.out + i64{row} * matrix.n_rows;
  const float* centre = transforms ? rows.screen.centre : nullptr;
  TD_NO_UNROLL
  for (i32 base = Hw::row() / rows.count * kAtOnce; base < count;
       base += launch.n_slices * kAtOnce) {
    const i32 index = base + Hw::thread() / kPartialSums;
    const i32 id = ids != nullptr ? ids[lesser(index, count - 1)] : lesser(index, count - 1);
    const float product = product_of<Hw>(matrix, id, [&](i32 i) {
      return centre != nullptr ? rows.state(job, i) - centre[i] : rows.state(job, i);
    });
    if (index >= count || Hw::thread() % kPartialSums != 0) continue;
    out[id] = transforms ? product : rows.finish.logit(product, id);
    if (ids != nullptr) Hw::fetch_or(reinterpret_cast<u32*>(own.exact) + id / 32, 1U << id % 32);
  }
}

template <class Hw>
TD_FN void run_block(const QueryLaunch& launch) {
  BlockTeam<Hw> team;
  const HeadRows& rows = launch.rows;
  const i32 index = rows.of.first_row + Hw::row();
  const RowJob job = rows.job(Hw::row());
  if (team.rank() == 0)
    launch.jobs[index] = {job.slot, job.row < 0 ? -1 : Hw::row(), job.output, job.trial};
  if (job.row < 0) return;
  const HeadRow own = rows.at(Hw::row());
  const Slot* slot = rows.of.slots.at(job.slot);
  Query query;
  if (rows.screen.bits > 0 && slot != nullptr && !slot->is_empty()) {
    Task task =
        task_of(rows.of.step, index, job.output, rows.of.proposes ? &rows.of.proposal : job.trial);
    task.resolve(slot->program);
    if (rows.is_draft || plan_screen(slot->program, task).need != ScreenPlan::Need::whole_row) {
      team.each(rows.weights.width,
                [&](i32 i) { own.centred[i] = rows.state(job, i) - rows.screen.centre[i]; });
      team.each(rows.screen.n_groups(), [&](i32 group) { own.exact[group] = 0; });
      team.sync();
      query = make_query(team, rows.screen, rows.is_draft, own.centred, own.z, own.tables);
    }
  }
  if (team.rank() != 0) return;
  own.work->query = query;
  own.work->search = query.is_usable ? Search{own.exact, own.wanted, rows.is_draft}
                                     : Search{.n_wanted = rows.weights.n_rows, .is_over = true};
}

// A thread takes one word of each column of a group, and so four tokens.
template <class Hw>
TD_FN void run_block(const BoundLaunch& launch) {
  constexpr i32 kWords = kGroupSize / 4;
  constexpr i32 kAtOnce = Hw::kThreads / kWords;
  const HeadRows& rows = launch.rows;
  const Screen& screen = rows.screen;
  const i32 row = Hw::row() % rows.count;
  const HeadRow own = rows.at(row);
  if (rows.job(row).row < 0 || !own.work->query.is_usable) return;
  const Query query = own.work->query;
  const i32 word = Hw::thread() % kWords;
  TD_NO_UNROLL
  for (i32 index = Hw::row() / rows.count * kAtOnce + Hw::thread() / kWords;
       index < screen.n_groups(); index += launch.n_slices * kAtOnce) {
    const ScreenGroup& group = screen.group(index);
    const u32* codes = reinterpret_cast<const u32*>(group.codes()) + word;
    u32 sums[4] = {};
    TD_NO_UNROLL
    for (i32 plane = 0; plane < screen.bits; ++plane) {
      TD_UNROLL
      for (u32& sum : sums) sum *= 2;
      TD_UNROLL_BY_8
      for (i32 column = 0; column < screen.n_columns(); ++column, codes += kWords) {
        const u32 four = *codes;
        TD_UNROLL
        for (i32 k = 0; k < 4; ++k) sums[k] += entries_of(own.tables, column, four >> 8 * k & 0xFF);
      }
    }
    TD_UNROLL
    for (i32 k = 0; k < 4; ++k) {
      const i32 i = k * kWords + word;
      own.logits[index * kGroupSize + i] =
          rows.finish.upper_bound(query.bound(group, i, static_cast<i32>(sums[k])));
    }
  }
}

template <class Hw>
TD_FN void run_block(const SearchLaunch& launch) {
  BlockTeam<Hw> team;
  const RowJob job = launch.step.job(launch.step.first_row + Hw::row());
  if (job.row < 0) return;
  Search& stored = launch.rows.at(Hw::row()).work->search;
  Search search = stored;
  if (search.is_over) {
    // The first round's logits are in by now.
    if (launch.is_last) once(team, [&] { stored.n_wanted = 0; });
    return;
  }
  read_row<Hw, false>(launch.step, start_share<Hw>(launch.step, job));
  Shared& shared = Hw::shared();
  SequenceState& state = shared.slot.state;
  once(team, [&] { shared.task.resolve(shared.slot.program); });
  state.make_room(team, shared.route.accepts ? 1 : 0);
  if (!state.is_full(shared.route.accepts)) {
    search.must_finish = launch.is_last;
    const ScreenPlan plan = plan_screen(shared.slot.program, shared.task);
    search = SearchRound(Passes<Hw>(), shared.step, shared.slot.program, plan, search)
                 .run(shared.task.first_stage);
  }
  // The edits bring the sequence's counts up to date.
  once(team, [&] {
    stored = search;
    shared.stored->state = state;
  });
}

}  // namespace tokendraw::cuda
