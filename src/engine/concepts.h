// The contracts between the engine and its back ends. numeric/team.h has that of a Team.
#pragma once

#include <utility>

#include "engine/source.h"
#include "numeric/scale.h"
#include "stages/reductions.h"

namespace tokendraw {

// Logits in groups of kGroupSize, with bounds that are cheap and exact values on demand. A row that
// is stored knows each group's maximum, which is then both bounds. One that is computed on demand
// may know only an interval.
template <class T>
concept LogitRow = requires(const T& row, i32 group, Token id) {
  { row.n_groups() } -> std::same_as<i32>;
  // No logit of the group is above it. NaN while it is unknown.
  { row.upper_bound(group) } -> std::same_as<float>;
  // Some logit of the group is at least this, and at most the upper bound.
  { row.lower_bound(group) } -> std::same_as<float>;
  // After the mask and the edits; -inf where it is banned.
  { row.logit(id) } -> std::same_as<float>;
};

static_assert(LogitRow<Source>);

// A back end's passes over one row, which it has read once. All the threads of its team call each
// of them together, but for mark_edited.
template <class T>
concept RowPasses = requires(T& passes, i32 count, Key floor, Groups groups, float* out,
                             float (*map)(Token, float), bool (*sink)(Token, float)) {
  { passes.team() } -> Team;
  { passes.source() } -> LogitRow;
  // Room for kListCapacity keys, and a word, that the team shares.
  { passes.list() } -> std::same_as<Key*>;
  { passes.counter() } -> std::same_as<u32*>;

  // The largest logit. NaN while any group's bound is unknown, or where a live logit is NaN.
  { passes.largest_maximum() } -> std::same_as<float>;
  // Finds the bounds that are unknown.
  passes.refresh();
  // A logit that at least `count` tokens reach, or -kLargest. The count is at most kShortLimit.
  { passes.bound_for(count) } -> std::same_as<float>;
  // How many groups the floor opens.
  { passes.count_open(floor) } -> std::convertible_to<i32>;

  // The reduction of the tokens that the floor admits.
  { passes.sweep(floor, MassReduction()) } -> std::same_as<MassReduction>;
  // Calls sink(id, map(id, logit)) for the tokens of the open groups that lie in range.in(group).
  // `map` has no effects. A sink that returns false may end the visit.
  passes.visit(groups, LogitRange(), map, sink);
  // Sets out[id] = map(id, logit) for every token of the open groups.
  passes.store(groups, out, map);

  // Comes before the first edit.
  passes.start_edits();
  // Notes that those tokens of a group now live in the overlay, and returns the bits from before.
  { passes.mark_edited(count, u64{}) } -> std::same_as<u64>;
  // Starts again from the caller's row, with no mask and no edits.
  passes.read_unmasked();
};

// Whether one thread works on the row. A larger team's passes also have:
//   share(pass)          runs a Gather or a Histogram on all the threads that it can find;
//   rewrite(floor, map)  edits every token of the open groups, and leaves their maxima known.
template <class Passes>
inline constexpr bool kIsAlone =
    std::remove_reference_t<decltype(std::declval<Passes&>().team())>::size() == 1;

// The primitives that stages are written in. engine/wide_row.h documents each.
template <class T>
concept Survivors =
    std::derived_from<T, Scale> && requires(T& row, i32 count, float value, Key floor,
                                            float (*change)(Token, float), bool (*test)(Token)) {
      { row.team() } -> Team;
      { row.reduce(MassReduction()) } -> std::same_as<MassReduction>;
      { row.count_from(floor, test) } -> std::same_as<i32>;
      { row.best(count) } -> std::same_as<BestTokens>;
      { row.key_at(count) } -> std::same_as<Key>;
      row.keep_first(count);
      row.keep_from(value, count);
      row.keep_mass(value, count);
      row.keep_nearest(value, value, Mass{}, count);
      row.rewrite(floor, change);
      row.replace(change);
      { row.draw(Noise()) } -> std::same_as<Key>;
    };

}  // namespace tokendraw
