// Sorts the logits of a wide row's survivors, as sortable() gives them, in descending order. The
// functions return how many they wrote.
#pragma once

#include "engine/best.h"

namespace tokendraw {

// Those of the tokens that the floor admits and for which keeps(sortable logit) holds.
template <class Passes, class Keeps>
TD_FN i32 write_logits(Passes& passes, Key floor, u32* out, Keeps keeps) {
  auto& team = passes.team();
  u32* counter = passes.counter();
  if (team.rank() == 0) *counter = 0;
  visit_from(passes, floor, [=, &team](Token, u32 bits) {
    if (keeps(bits)) out[team.fetch_add(counter, 1)] = bits;
  });
  return static_cast<i32>(*counter);
}

template <class Passes>
TD_FN i32 sort_logits(Passes& passes, Key floor, u32* sorted) {
  const i32 count = write_logits(passes, floor, sorted, [](u32) { return true; });
  passes.team().sort(sorted, count);
  return count;
}

// The same, but it may leave out a logit's third and later copies. A row of bf16 has only a few
// thousand different logits, and what is left of it can be sorted in the list.
template <class Passes>
TD_FN i32 sort_logits_with_few_copies(Passes& passes, Key floor, u32* sorted) {
  // The list counts the copies of each bf16 value with a size from 2^-20 to 2^12.
  constexpr u32 kCounted = 2 * kListCapacity;
  constexpr u32 kLeastCounted = (127 - 20) << 7;
  auto& team = passes.team();
  auto* words = reinterpret_cast<u32*>(passes.list());
  team.sync();
  team.each(kCounted, [=](i32 i) { words[i] = 0; });
  const i32 count = write_logits(passes, floor, sorted, [=, &team](u32 bits) {
    const auto logit = bits_as<u32>(from_sortable(bits));
    const u32 size = ((logit >> 16) & 0x7FFF) - kLeastCounted;
    if ((logit & 0xFFFF) != 0 || size >= kCounted / 2) return true;
    return team.fetch_add(&words[2 * size + (logit >> 31)], 1) < 2;
  });
  const bool fits = count <= static_cast<i32>(kCounted);
  if (fits) team.each(count, [=](i32 i) { words[i] = sorted[i]; });
  team.sort(fits ? words : sorted, count);
  if (fits) team.each(count, [=](i32 i) { sorted[i] = words[i]; });
  team.sync();
  return count;
}

}  // namespace tokendraw
