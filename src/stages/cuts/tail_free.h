#pragma once

#include "numeric/scale.h"
#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Cuts where the sorted probabilities have made a share z of all their bending. Every second
// difference counts, so it sorts all its survivors unless the best of them prove where the cut is.
struct TailFree {
  static constexpr Traits kTraits{"tail_free", Effect::prefix_cut};
  float z;
  i32 min_keep;

  static StageSpec describe() {
    return {.aliases = {"tfs_z", "tfs"},
            .after = {"top_k", "top_k", "top_k", "top_a", "eta"},
            .section = "cuts",
            .settings = {{.name = "tfs_z",
                          .place = &Settings::tfs_z,
                          .help = "Tail-free: keeps the tokens before the place where the absolute "
                                  "second differences of the sorted `p` pass this share of their "
                                  "sum. It cuts nothing if the sum is at most 1e-6",
                          .range = kFraction,
                          .aliases = {"tfs"},
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<TailFree> make(Builder& builder) {
    if (builder.settings.tfs_z >= 1) return {};
    builder.needs_spare = true;
    return TailFree{builder.settings.tfs_z, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const Bends bends{step.spare, row.top(), row.temperature().inverse() * kLog2E};
    if constexpr (Row::kSortsSlowly) {
      if (cuts_among_best(row, step, bends, kListed)) return;
    } else if constexpr (!Row::kIsSorted) {
      for (i32 count = kListed / 8; count * 4 < step.n_vocab; count *= 8) {
        if (cuts_among_best(row, step, bends, count)) return;
      }
    }
    const i32 n_bends = row.sort_into(step.spare) - 2;
    if (n_bends <= 0) return;
    const Mass all = sum_over(row.team(), n_bends, bends);
    if (is_straight(row, step, all)) return;
    i32 cut = first_reaching(row.team(), n_bends, exceeded(all), bends).index;
    if (cut == n_bends) return;
    if constexpr (Row::kSortsSlowly) {
      // Copies may be missing. They do not bend, so the bend is at a logit's first or last copy.
      const u32 middle = step.spare[cut + 1];
      const bool is_first = step.spare[cut] > middle;
      cut = row.count_from(Key{is_first ? middle + 1 : middle} << 32, AnyToken()) -
            (is_first ? 1 : 2);
    }
    keep(row, cut);
  }

 private:
  static constexpr i32 kListed = 1024;  // the most that row.best() gives

  // The sizes of the second differences of the sorted weights.
  struct Bends {
    const u32* sorted;
    float top;
    double scale;

    // In double: the differences of f32 weights would be mostly rounding on a flat row.
    [[nodiscard]] TD_FN double weight(i32 i) const {
      const float logit = from_sortable(sorted[i]);
      return exp2_f64(logit == top ? 0 : (double{logit} - top) * scale);
    }

    TD_FN Mass operator()(i32 i) const {
      return to_mass(fabs(weight(i) - 2 * weight(i + 1) + weight(i + 2)));
    }
  };

  [[nodiscard]] TD_FN Mass exceeded(Mass all) const {
    return mass_to_reach(z * (1 + 2 * kSlack), all);
  }

  // No weight is above 1, so the first test often spares the pass.
  template <class Row>
  TD_FN static bool is_straight(Row& row, const Step& step, Mass all) {
    return to_real(all) <= 1e-6 * step.n_vocab && to_real(all) <= 1e-6 * total_weight(row);
  }

  template <class Row>
  TD_FN void keep(Row& row, i32 count) const {
    row.keep_first(greater(count, greater(min_keep, 1)));
  }

  // Cuts without the sort, if the best tokens prove where. docs/exactness.md bounds the rest's
  // bends.
  template <class Row>
  TD_FN bool cuts_among_best(Row& row, Step& step, const Bends& bends, i32 count) const {
    auto& team = row.team();
    i32 size = 0;
    if (Row::kSortsSlowly || count <= kListed) {
      const BestTokens best = row.best(count);
      size = best.size;
      team.each(size,
                [=, out = step.spare](i32 i) { out[i] = static_cast<u32>(best.keys[i] >> 32); });
      team.sync();
    } else {
      size = row.sort_into(step.spare, row.key_at(count));
    }
    const i32 n_bends = size - 2;
    if (n_bends <= 0) return true;
    const Mass known = sum_over(team, n_bends, bends);
    const Mass rest = size < count ? 0 : to_mass(2 * bends.weight(n_bends)) + step.n_vocab;
    const Reached cut = first_reaching(team, n_bends, exceeded(known), bends);
    const bool is_proved =
        cut.index < n_bends && cut.before + bends(cut.index) >= exceeded(known + rest);
    team.sync();
    if (!is_proved || is_straight(row, step, known)) return false;
    keep(row, cut.index);
    return true;
  }
};

}  // namespace tokendraw
