// Finds one row's inputs and outputs in a BatchStep or in BatchDrafts, for every back end.
#pragma once

#include "engine/step.h"
#include "engine/verification/round.h"
#include "tokendraw/head.h"

namespace tokendraw {

TD_FN i32 mask_words(i32 n_vocab) { return ceil_div(n_vocab, 32); }

// Fills in the strides, and gives an output that is null no entries. The rest of this file takes
// steps in this form.
inline BatchStep completed(BatchStep step, i32 n_vocab) {
  if (step.row_stride == 0)
    step.row_stride = step.head != nullptr ? step.head->layer().width : n_vocab;
  if (step.mask_words == 0) step.mask_words = mask_words(n_vocab);
  if (step.mask_stride == 0) step.mask_stride = step.mask_words;
  if (step.processed_stride == 0) step.processed_stride = n_vocab;
  if (step.top == nullptr) step.top_size = 0;
  if (step.kept == nullptr) step.kept_size = 0;
  return step;
}

// The steps that verify drafts. Their row i serves sequence i.
inline BatchStep step_for(const BatchDrafts& drafts) {
  return {.logits = drafts.logits,
          .type = drafts.type,
          .n_rows = drafts.n_sequences,
          .row_stride = drafts.row_stride,
          .masks = drafts.masks,
          .mask_stride = drafts.mask_stride,
          .accept = false,
          .logprobs = drafts.logprobs,
          .top = drafts.top,
          .top_size = drafts.top_size,
          .scratch = drafts.scratch,
          .scratch_bytes = drafts.scratch_bytes,
          .stream = drafts.stream,
          .mask_words = drafts.mask_words,
          .row_options = drafts.row_options,
          .ranks = drafts.ranks,
          .head = drafts.head};
}

// What one row of a step works on.
struct RowJob {
  i32 slot;
  i32 row;     // of logits and masks; negative where there is nothing to do
  i32 output;  // of kept, top, processed and ranks
  const Trial* trial;
};

TD_FN RowOptions options_of(const BatchStep& step, i32 index) {
  if (step.row_options != nullptr) return step.row_options[index];
  const i32 top =
      step.logprobs == LogProbs::requested ? i32{RowOptions::kRequested} : step.top_size;
  return {step.attempt, top, step.kept_size, step.logprobs, step.processed != nullptr};
}

// The task of the step's row `index`. A proposal fills its whole set.
TD_FN Task task_of(const BatchStep& step, i32 index, i64 output, const Trial* trial) {
  const RowOptions options = options_of(step, index);
  const bool writes_row = options.processed && step.processed != nullptr;
  const bool top_is_requested = options.top == RowOptions::kRequested;
  return {
      .first_stage = step.first_stage,
      .last_stage = step.last_stage,
      .attempt = options.attempt,
      .logprobs = options.logprobs,
      .top_is_requested = top_is_requested,
      .kept = step.kept + output * step.kept_size,
      .top = step.top + output * step.top_size,
      .kept_capacity = trial != nullptr ? step.kept_size : clamped(options.kept, 0, step.kept_size),
      .top_capacity = top_is_requested ? step.top_size : clamped(options.top, 0, step.top_size),
      .processed = writes_row ? step.processed + output * step.processed_stride : nullptr,
      .trial = trial,
      .rank = step.ranks != nullptr ? step.ranks + output : nullptr,
      .given = step.given != nullptr ? step.given[output] : kNoToken,
      .entropy = step.entropies != nullptr ? step.entropies + output : nullptr};
}

TD_FN DraftView view_of(const BatchDrafts& all, Verification mode, i32 index, bool learns) {
  const i64 first = all.by_position ? index : i64{index} * all.draft_length;
  const LogProbs logprobs =
      all.row_options != nullptr ? all.row_options[index].logprobs : all.logprobs;
  return {.mode = mode,
          .size = all.lengths != nullptr ? clamped(all.lengths[index], 0, all.draft_length)
                                         : all.draft_length,
          .set_size = all.set_size,
          .needs_conclusion = learns || logprobs != LogProbs::none,
          .stride = all.by_position ? all.n_sequences : 1,
          .tokens = all.tokens + first,
          .parents = all.parents != nullptr ? all.parents + first : nullptr,
          .sets = all.sets != nullptr ? all.sets + first * all.set_size : nullptr};
}

// The next step of sequence `index`'s round.
TD_FN RowJob job_of(const BatchDrafts& all, i32 index, const Round<>& round) {
  const i32 first_output = index * (all.draft_length + 1);
  const i32 first_row = all.first_rows != nullptr ? all.first_rows[index] : first_output;
  return {.slot = all.slots != nullptr ? all.slots[index] : index,
          .row = round.is_over() ? -1 : first_row + round.row(),
          .output = first_output + round.output(),
          .trial = round.trial()};
}

// Writes how a round ended. `history` matters only where the verdict has new tokens.
template <class Team>
TD_FN void publish(Team& team, const BatchDrafts& all, i32 index, Verdict verdict,
                   History history) {
  if (all.verdicts != nullptr && team.rank() == 0) all.verdicts[index] = verdict;
  if (all.new_tokens == nullptr) return;
  const i32 count = verdict.n_accepted + (verdict.status == Status::ok ? 1 : 0);
  Token* out = all.new_tokens + i64{index} * (all.draft_length + 1);
  // The tokens that a rewind took back still lie past the history's end.
  const i32 first = history.length + taken_back_by(verdict.token) - count;
  team.each(all.draft_length + 1,
            [=](i32 i) { out[i] = i < count ? history.tokens[first + i] : Token{kNoToken}; });
}

}  // namespace tokendraw
