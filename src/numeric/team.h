// A team is the set of threads that work on one row: a single thread on the CPU, a block or a warp
// on a GPU. Shared code runs on every thread with the same control flow. SoloTeam states the
// interface; the functions after it serve every team.
#pragma once

#include <concepts>
#include <type_traits>

#include "numeric/portable.h"

namespace tokendraw {

struct Scanned {
  u64 upto;  // the sum over this thread and those before it
  u64 total;
};

// SoloTeam says what each function does.
template <class T>
concept Team = requires(std::remove_reference_t<T>& team, u64 value, u32* word, void (*body)(i32),
                        bool (*test)(i32)) {
  { team.rank() } -> std::same_as<i32>;
  { team.size() } -> std::same_as<i32>;
  team.sync();
  { team.sum(value) } -> std::same_as<u64>;
  { team.max(value) } -> std::same_as<u64>;
  { team.scan(value) } -> std::same_as<Scanned>;
  { team.fetch_add(word, 1U) } -> std::same_as<u32>;
  team.raise(word, 1U);
  team.each(1, body);
  team.each_where(1, test, body);
};

struct SoloTeam {
  static constexpr i32 rank() { return 0; }
  static constexpr i32 size() { return 1; }

  // Afterwards every thread sees what every thread wrote before.
  static void sync() {}

  // Collectives: every thread calls them and gets the same answer. They imply sync().
  static u64 sum(u64 value) { return value; }
  static u64 max(u64 value) { return value; }
  static Scanned scan(u64 value) { return {value, value}; }

  // Atomics on memory that the team shares. Those that return a value return the old one.
  static u32 fetch_add(u32* at, u32 value) { return (*at += value) - value; }
  static void add(u64* at, u64 value) { *at += value; }
  static void raise(u32* at, u32 value) { *at = greater(*at, value); }
  static u32 replace(u32* at, u32 expected, u32 desired) {
    const u32 old = *at;
    if (old == expected) *at = desired;
    return old;
  }
  static float load(const float* at) { return *at; }
  static void store(float* at, float value) { *at = value; }

  // Loops: the threads share out i in [0, n), in no order. They do not sync.
  template <class Body>
  static void each(i32 n, Body body) {
    for (i32 i = 0; i < n; ++i) body(i);
  }

  // For a cheap test that few pass.
  template <class Test, class Body>
  static void each_where(i32 n, Test test, Body body) {
    for (i32 i = 0; i < n; ++i) {
      if (test(i)) body(i);
    }
  }

  // body(fetch(i)), where a device may fetch for several i before it acts on any.
  template <class Fetch, class Body>
  static void each_fetched(i32 n, Fetch fetch, Body body) {
    for (i32 i = 0; i < n; ++i) body(fetch(i));
  }

  // Returns this thread's accumulator after body(accumulator, i).
  template <class Accumulator, class Body>
  static Accumulator fold(i32 n, Accumulator accumulator, Body body) {
    for (i32 i = 0; i < n; ++i) body(accumulator, i);
    return accumulator;
  }

  // A team that ranks tokens also has sort(keys, n): descending, for u32 and u64, with a sync
  // before and after.
};

// Runs `change` on one thread, after all have read the old state and before any reads the new.
template <class Team, class Change>
TD_FN void once(Team& team, Change change) {
  team.sync();
  if (team.rank() == 0) change();
  team.sync();
}

template <class Team, class Term>
TD_FN u64 sum_over(Team& team, i32 n, Term term) {
  return team.sum(team.fold(n, u64{0}, [=](u64& sum, i32 i) { sum += term(i); }));
}

// Terms are unsigned; the result is 0 where there are none.
template <class Team, class Term>
TD_FN auto max_over(Team& team, i32 n, Term term) {
  using Value = decltype(term(0));
  const Value own =
      team.fold(n, Value{0}, [=](Value& most, i32 i) { most = greater(most, term(i)); });
  return static_cast<Value>(team.max(own));
}

struct Reached {
  i32 index;   // n where the target is never reached
  u64 before;  // the sum of the terms before it
};

// The first i at which term(0) + ... + term(i) >= target, which is at least 1.
template <class Team, class Term>
TD_FN Reached first_reaching(Team& team, i32 n, u64 target, Term term) {
  u64 carried = 0;
  for (i32 base = 0; base < n; base += team.size()) {
    const i32 i = base + team.rank();
    const u64 own = i < n ? term(i) : 0;
    const Scanned scanned = team.scan(own);
    if (carried + scanned.total >= target) {
      const u64 before = carried + scanned.upto - own;
      const bool here = before < target && before + own >= target;
      return {static_cast<i32>(team.max(here ? static_cast<u64>(i) : 0)),
              team.max(here ? before : 0)};
    }
    carried += scanned.total;
  }
  return {n, carried};
}

}  // namespace tokendraw
