#pragma once

#include "engine/best.h"
#include "engine/concepts.h"
#include "engine/routes/candidates.h"

namespace tokendraw {

// A CandidateFinder for a team of one, which keeps the candidates as keys in the passes' list.
template <RowPasses Passes>
class ListFinder {
 public:
  static constexpr i32 kMostKept = kShortLimit;

  // The row has been checked, and `top` is its largest logit.
  ListFinder(Passes& passes, float top, Step& step, std::span<const Instruction> late_edits)
      : passes_(passes), top_(top), step_(step), late_edits_(late_edits) {}

  template <class BoundFrom>
  Candidates find(i32 count, BoundFrom bound_from) {
    return find_from(bound_from(count == 1 ? top_ : passes_.bound_for(count), top_));
  }

  // It overwrites the list.
  float bound_for(i32 count) { return passes_.bound_for(count); }

  Candidates find_from(float bound) {
    if (is_nan(bound)) return {};
    const i32 count = gather(passes_, floor_at(bound), passes_.list(), kListCapacity);
    return {count <= kListCapacity ? count : 0, top_, bound};
  }

  float edit(i32 count) {
    const std::span keys(passes_.list(), count);
    if (const TokenTable& counts = step_.sequence.counts.table(); counts.size() > 0) {
      for (const Key key : keys) __builtin_prefetch(counts.home_of(id_of(key)));
    }
    for (const Instruction& instruction : late_edits_) {
      instruction.visit<CandidateEdits>([&](const auto& stage) {
        stage.with_edits(passes_.team(), step_, [&](auto edit_of) {
          for (Key& key : keys)
            key = make_key(edit_of(id_of(key)).applied_to(logit_of(key)), id_of(key));
        });
      });
    }
    return logit_of(std::ranges::max(keys));
  }

  i32 keep_from(float bound, i32 count) {
    Key* keys = passes_.list();
    i32 kept = 0;
    for (const Key key : std::span(keys, count)) {
      keys[kept] = key;
      kept += logit_of(key) >= bound ? 1 : 0;
    }
    return kept;
  }

 private:
  Passes& passes_;
  float top_;
  Step& step_;
  std::span<const Instruction> late_edits_;
};

}  // namespace tokendraw
