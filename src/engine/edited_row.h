// A row of any size, with its sparse edits: the part of WideRow that knows nothing of cuts.
#pragma once

#include "engine/concepts.h"
#include "engine/outlined.h"

namespace tokendraw {

// After the read, and after any edits, check() comes before anything else.
template <RowPasses Passes>
class EditedRow : public Scale {
 public:
  // The passes have read the row, so the group maxima are there.
  TD_FN explicit EditedRow(const Passes& passes) : passes_(passes) {}

  [[nodiscard]] TD_FN auto& team() { return passes_.team(); }
  [[nodiscard]] TD_FN Passes& passes() { return passes_; }

  // One thread calls it. Within a stage, only bans may name a token twice.
  TD_FN void edit(Token id, Edit change) {
    const Source& source = passes_.source();
    edit_in(source, {id, change}, source.raw(id));
  }

  // Applies edit_for(i), a TokenEdit, for i in [0, n), and passes over those with no token.
  template <class EditFor>
  TD_FN void edit_each(i32 n, EditFor edit_for) {
    struct Fetched {
      TokenEdit edit;
      float raw;
    };
    team().each_fetched(
        n,
        [=, source = passes_.source()](i32 i) {
          const TokenEdit edit = edit_for(i);
          return Fetched{edit, source.raw(greater(edit.token, 0))};
        },
        [this, source = passes_.source()](const Fetched& fetched) {
          if (fetched.edit.token != kNoToken) edit_in(source, fetched.edit, fetched.raw);
        });
  }

  // Bans the tokens whose bit is clear in allowed(group).
  template <class Allowed>
  TD_FN void allow_only(Allowed allowed) {
    const Source& source = passes_.source();
    team().sync();
    team().each(source.n_groups(), [&](i32 group) {
      const u64 banned = ~allowed(group);
      if (banned == 0 || source.maxima[group] == -kInfinity) return;
      source.maxima[group] = banned == ~u64{0} ? -kInfinity : kUnknownMaximum;
      if (banned == ~u64{0}) return;
      passes_.mark_edited(group, banned);
      float* logits = source.overlay + i64{group} * kGroupSize;
      for (i32 i = 0; i < kGroupSize; ++i)
        logits[i] = ((banned >> i) & 1) != 0 ? -kInfinity : logits[i];
    });
  }

  [[nodiscard]] TD_FN bool is_live(Token id) { return passes_.source().logit(id) != -kInfinity; }

  // Finds the top after the read or after edits. Only an ok row may be used further.
  TD_FN Status check() {
    team().sync();
    top_ = passes_.largest_maximum();
    if (is_nan(top_)) {
      top_ = outlined(passes_, [](Passes& passes) {
        passes.refresh();
        return passes.largest_maximum();
      });
    }
    if (is_nan(top_)) return Status::nan;
    return top_ == -kInfinity ? Status::no_candidate : Status::ok;
  }

 protected:
  Passes passes_;

 private:
  TD_FN void edit_in(const Source& source, TokenEdit edit, float raw) {
    const Token id = edit.token;
    const i32 group = group_of(id);
    const float maximum = team().load(&source.maxima[group]);
    if (maximum == -kInfinity || !source.mask_allows(id)) return;
    const u64 bit = u64{1} << index_in_group(id);
    const float before = (passes_.mark_edited(group, bit) & bit) != 0 ? source.overlay[id] : raw;
    const float after = edit.change.applied_to(before);
    source.overlay[id] = after;
    if (before >= maximum || after > maximum) team().store(&source.maxima[group], kUnknownMaximum);
  }
};

}  // namespace tokendraw
