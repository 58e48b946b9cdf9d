// One step for one row, from group maxima to token and outputs, for any back end.
#pragma once

#include "engine/routes/list_finder.h"
#include "engine/short_list.h"
#include "engine/verification/choose.h"
#include "engine/wide_row.h"
#include "stages/program.h"

namespace tokendraw {

// What a draw is asked for, besides the token. DrawOptions documents the fields.
struct Task {
  i32 first_stage = 0;
  i32 last_stage = Program::kMostStages;
  u32 attempt = 0;
  LogProbs logprobs = LogProbs::none;
  bool top_is_requested = false;
  Candidate* kept = nullptr;
  Candidate* top = nullptr;
  i32 kept_capacity = 0;
  i32 top_capacity = 0;
  float* processed = nullptr;
  const Trial* trial = nullptr;  // replaces the draw, in block verification
  i32* rank = nullptr;           // as BatchStep::ranks. The back end clears it first
  Token given = kNoToken;        // this and the next are as in BatchStep
  float* entropy = nullptr;

  // Fills in what was left to the request.
  TD_FN void resolve(const Program& program) {
    logprobs = program.resolved(logprobs);
    if (given >= program.n_vocab) given = kNoToken;
    if (top_is_requested) top_capacity = lesser(top_capacity, program.n_probs);
  }

  // Whether its token is the sequence's next, which a banned phrase can turn into a rewind.
  [[nodiscard]] TD_FN bool draws_next(const Program& program) const {
    return given < 0 && last_stage >= program.size;
  }

  [[nodiscard]] TD_FN bool wants_final_outputs() const {
    return kept_capacity > 0 || processed != nullptr || logprobs == LogProbs::final || given >= 0 ||
           entropy != nullptr;
  }
};

TD_FN Step step_of(const Program& program, SequenceState& sequence, const Noise& noise,
                   const u32* mask, u32* spare) {
  return {sequence, noise, program.n_vocab, program.pool, program.breakers, mask, spare};
}

// Describes the best survivors in `out`. More than fit the list need no other memory either: their
// keys, half the size of a Candidate, are ranked in the buffer's first half. Each round then turns
// the later half of the keys that are left into Candidates, which overwrite no key that is still
// needed.
template <class Row>
TD_FN i32 describe_best(Row& row, double total, Candidate* out, i32 capacity) {
  if (capacity == 0) return 0;
  const bool is_listed = Row::kIsSorted || capacity <= kShortLimit;
  BestTokens best{};
  if (is_listed) {
    best = row.best(capacity);
  } else if constexpr (!Row::kIsSorted) {
    auto* keys = reinterpret_cast<Key*>(out);
    best = {keys, row.rank_into(keys, capacity)};
  }
  const double log_total = log2_f64(total) * kLn2;
  for (i32 end = best.size; end > 0;) {
    const i32 begin = end > 1 && !is_listed ? (end + 1) / 2 : 0;
    row.team().each(end - begin, [=, scale = static_cast<const Scale&>(row)](i32 i) {
      out[begin + i] = scale.describe(best.keys[begin + i], total, log_total);
    });
    row.team().sync();
    end = begin;
  }
  return best.size;
}

template <class Row>
TD_FN void report_logprobs(Row& row, double total, const Task& task, Key drawn, Draw& draw) {
  const bool survived = drawn >= kAnyLive;  // a given token need not have
  draw.logprob = survived ? row.describe(drawn, total, log2_f64(total) * kLn2).logprob : -kInfinity;
  if (task.rank != nullptr) {
    const i32 rank = row.count_from(floor_at(logit_of(drawn)), AnyToken());
    if (row.team().rank() == 0) *task.rank = survived ? rank : rank + 1;
  }
  draw.n_top = describe_best(row, total, task.top, task.top_capacity);
}

// Tells the last stage what was drawn, and writes the outputs that describe the survivors.
template <class Row>
TD_FN Draw conclude(Row& row, Step& step, const Program& program, const Task& task, Key drawn) {
  Draw draw{Status::ok, id_of(drawn)};
  if (program.learns && drawn >= kAnyLive && task.first_stage < program.size &&
      task.last_stage >= program.size) {
    program.stages[program.size - 1].visit<LearningStages>([&](const auto& stage) {
      const Feedback learnt = stage.learn(row, step, drawn);
      once(row.team(), [&] {
        step.sequence.drawn = draw.token;
        step.sequence.if_accepted = learnt;
      });
    });
  }
  if (task.processed != nullptr) row.write_into(task.processed);
  if (task.entropy != nullptr) {
    const double bits = row.reduce(EntropyReduction{row.weigher()}).bits();
    if (row.team().rank() == 0) *task.entropy = static_cast<float>(bits * kLn2);
  }
  if (task.kept_capacity == 0 && task.logprobs != LogProbs::final) return draw;
  const double total = total_weight(row);
  if (task.logprobs == LogProbs::final) report_logprobs(row, total, task, drawn, draw);
  draw.n_kept = describe_best(row, total, task.kept, task.kept_capacity);
  if (draw.n_kept > 0 && draw.n_kept == task.kept_capacity) draw.n_kept = count_of(row);
  return draw;
}

template <Survivors Row>
TD_FN Draw finish(Row& row, Step& step, const Program& program, const Task& task) {
  const Key drawn =
      task.trial == nullptr && task.given < 0
          ? row.draw(step.noise)
          : outlined(
                row,
                [&step, &task](Row& kept) {
                  if (task.trial == nullptr)
                    return make_key(survivors_of(kept)(task.given), task.given);
                  return choose(kept, step, *task.trial, task.kept, task.kept_capacity);
                });
  if (drawn == kNotKept) return {Status::no_candidate};
  if (!program.learns && !task.wants_final_outputs()) return {Status::ok, id_of(drawn)};
  return outlined(row, [&step, &program, &task, drawn](Row& kept) {
    return conclude(kept, step, program, task, drawn);
  });
}

template <class Row>
TD_FN void apply_cut(const Instruction& instruction, Row& row, Step& step) {
  if (instruction.visit<UsualStages>([&](const auto& stage) { stage.apply(row, step); })) return;
  outlined(row, [&step, &instruction](Row& same) {
    instruction.visit<RareStages>([&](const auto& stage) { stage.apply(same, step); });
  });
}

template <class Row>
TD_FN void apply_edit(const Instruction& instruction, Row& row, Step& step) {
  outlined(row, [&step, &instruction](Row& same) {
    same.begin_edits();
    instruction.visit<EditStages>([&](const auto& stage) { stage.apply(same, step); });
  });
}

// Leaves all that the cuts can keep in the passes' list, edited and sorted, and returns how many
// they are. It returns 0 where it gives up, and has then edited nothing.
template <class Passes>
i32 list_with_late_edits(WideRow<Passes>& row, Step& step, const Program& program,
                         const StepPlan& plan) {
  // Where the candidates are much of the row, editing the row costs less.
  if (plan.early_edits == program.edits_end || program.n_vocab < 4 * plan.n_candidates) return 0;
  if (row.check() != Status::ok) return 0;
  const std::span late(program.stages + plan.early_edits, program.stages + program.edits_end);
  ListFinder<Passes> finder(row.passes(), row.top(), step, late);
  const i32 count = find_candidates(finder, plan, plan.route, plan.n_candidates).count;
  row.team().sort(row.passes().list(), count);
  return plan.has_top_k ? lesser(count, plan.n_best) : count;
}

// With a plan, a team of one takes its route. A GPU has tried the plan's route before it comes
// here, and passes none; `listed` counts the sorted candidates that its late edits left in the
// list.
template <class Passes>
TD_FN Draw run_stages(WideRow<Passes>& row, Step& step, const Program& program, const Task& task,
                      const StepPlan* plan, i32 listed) {
  const i32 end = lesser(task.last_stage, program.size);
  i32 next = task.first_stage;
  Route route = listed > 0 ? Route::late_edits : Route::candidates;
  for (bool checked = listed > 0;
       !checked || (next < end && (listed == 0 || next < program.edits_end));) {
    if constexpr (kIsAlone<Passes>) {
      if (plan != nullptr && plan->route == Route::late_edits && next == plan->early_edits) {
        listed = outlined(
            row, [&](auto& same) { return list_with_late_edits(same, step, program, *plan); });
        if (listed > 0) {
          next = program.edits_end;
          route = Route::late_edits;
          break;
        }
      }
    }
    if (next < end && program.stages[next].edits()) {
      apply_edit(program.stages[next++], row, step);
      checked = false;
      listed = 0;
    } else if (!checked) {
      const Status status = row.check();
      if (status != Status::ok) return {status};
      checked = true;
    } else {
      apply_cut(program.stages[next++], row, step);
      listed = row.take_listed();
    }
  }
  if (route == Route::late_edits) static_cast<Scale&>(row) = {logit_of(row.passes().list()[0]), {}};
  if constexpr (!kIsAlone<Passes>) {
    // These need a waiting top-p cut to be found, and it may leave few tokens.
    if (listed == 0 && (task.wants_final_outputs() || task.trial != nullptr)) {
      row.settle();
      listed = row.take_listed();
    }
  }
  const bool races = plan != nullptr && plan->weighing_scale > 0 && !task.wants_final_outputs();
  if (row.team().rank() == 0)
    step.sequence.last_route = listed > 0 ? route : races ? Route::race : Route::general;
  if (listed == 0) return finish(row, step, program, task);
  ShortList list(row.team(), row, row.passes().list(), listed);
  for (i32 i = next; i < end; ++i) apply_cut(program.stages[i], list, step);
  return finish(list, step, program, task);
}

// Log-probabilities of the caller's row as it came. A NaN there was banned, and counts as absent.
template <class Passes>
TD_OUTLINE Draw with_raw_logprobs(Passes passes, const Task& task, Draw draw) {
  passes.team().sync();
  if (passes.source().has_edits || passes.source().mask != nullptr) passes.read_unmasked();
  WideRow<Passes> row(passes);
  if (row.check() == Status::nan) row.rewrite(kAnyLive, [](Token, float logit) { return logit; });
  const Key drawn = make_key(row.passes().source().logit(draw.token), draw.token);
  report_logprobs(row, total_weight(row), task, drawn, draw);
  return draw;
}

// Every thread of the team gets the result. run_stages explains the last two arguments.
template <RowPasses Passes>
TD_FN Draw run_step(const Passes& passes, Step& step, const Program& program, const Task& task,
                    const StepPlan* plan = nullptr, i32 listed = 0) {
  WideRow<Passes> row(passes);
  if (program.learns) once(row.team(), [&] { step.sequence.drawn = kNoToken; });
  if (task.trial != nullptr) {
    once(row.team(), [&] { step.noise = task.trial->noise_for(step.noise, Purpose::proposal); });
  }
  if (task.processed != nullptr) {
    row.team().each(program.n_vocab, [out = task.processed](i32 i) { out[i] = -kInfinity; });
    row.team().sync();
  }
  const Draw draw = run_stages(row, step, program, task, plan, listed);
  if (draw.status != Status::ok || task.logprobs != LogProbs::raw) return draw;
  return with_raw_logprobs(row.passes(), task, draw);
}

}  // namespace tokendraw
