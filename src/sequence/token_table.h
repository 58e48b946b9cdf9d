// A hash table from token to two counters, which a whole team can fill at once. On the host it
// uses only as much of its memory as it needs so far, so making and copying it cost no more.
#pragma once

#include <random>

#include "numeric/team.h"
#include "sequence/arena.h"
#include "tokendraw/types.h"

namespace tokendraw {

class TokenTable {
 public:
  struct Entry {
    u32 tag;  // token + 1, or 0 in a free slot
    u32 first;
    u32 second;

    [[nodiscard]] TD_FN Token token() const { return static_cast<Token>(tag - 1); }
  };

  // Makes room for `limit` tokens in memory that may hold anything.
  void place(Arena& arena, i32 limit) {
    static const u32 kSalt = std::random_device()();
    salt_ = kSalt;
    limit_ = limit;
    slots_ = arena.take<Entry>(most_slots());
    used_ = arena.take<u32>(limit);
  }

  // Empties the table and gives it all its memory, which the caller zeroes. Only then may a team
  // of more than one use it.
  void reset_in_full() {
    size_ = 0;
    n_slots_ = most_slots();
  }

  // Calls copy(array, bytes) for the memory in use.
  template <class Copy>
  void each_live_array(Copy copy) const {
    copy(slots_, sizeof(Entry) * n_slots_);
    copy(used_, sizeof(u32) * size_);
  }

  [[nodiscard]] TD_FN i32 size() const { return static_cast<i32>(size_); }
  [[nodiscard]] TD_FN i32 limit() const { return limit_; }

  // Where the search for a token starts. The table is not empty.
  [[nodiscard]] TD_FN const Entry* home_of(Token token) const { return slots_ + first_slot(token); }

  // A copy of the token's entry, or zeros.
  [[nodiscard]] TD_FN Entry find(Token token) const {
    if (size_ == 0) return {};
    for (u32 slot = first_slot(token);; slot = next_slot(slot)) {
      const Entry found = slots_[slot];
      if (found.tag == 0 || found.token() == token) return found;
    }
  }

  // The entries, in no particular order.
  [[nodiscard]] TD_FN const Entry& operator[](i32 i) const { return slots_[used_[i]]; }

  // The token's entry, which starts at zero. The caller keeps the size within the limit.
  template <class Team>
  TD_FN Entry& entry(Team& team, Token token) {
    if constexpr (Team::size() == 1) {
      if (size_ * 3 / 2 >= n_slots_) grow();
    }
    const u32 tag = static_cast<u32>(token) + 1;
    for (u32 slot = first_slot(token);; slot = next_slot(slot)) {
      const u32 found = team.replace(&slots_[slot].tag, 0, tag);
      if (found == 0) used_[team.fetch_add(&size_, 1)] = slot;
      if (found == 0 || found == tag) return slots_[slot];
    }
  }

  // Takes time in the size, not in the limit.
  template <class Team>
  TD_FN void clear(Team& team) {
    team.sync();
    team.each(size(), [slots = slots_, used = used_](i32 i) { slots[used[i]] = {}; });
    once(team, [this] { size_ = 0; });
  }

 private:
  // With a fixed hash, a prompt could be made of tokens that collide. So each process salts it, and
  // no result depends on where an entry lies.
  [[nodiscard]] TD_FN u32 first_slot(Token token) const {
    const u32 mixed = (static_cast<u32>(token) ^ salt_) * 0x9E3779B1U;
    const u32 hash = (mixed ^ (mixed >> 15)) * 0x85EBCA6BU;
    return static_cast<u32>((u64{hash} * n_slots_) >> 32);
  }
  [[nodiscard]] TD_FN u32 next_slot(u32 slot) const { return slot + 1 == n_slots_ ? 0 : slot + 1; }

  // It is no power of two, so that memory grows in step with the limit.
  [[nodiscard]] TD_FN u32 most_slots() const { return 2 * static_cast<u32>(limit_); }

  // Doubles the slots in place, as far as there is room. An entry that has yet to move gives way to
  // one that is moving, so no search ever passes over a slot that is emptied later.
  TD_OUTLINE void grow() {
    constexpr u32 kUnmoved = 1U << 31;
    const u32 old_slots = n_slots_;
    n_slots_ = lesser(greater(2 * n_slots_, 64U), most_slots());
    for (u32 slot = old_slots; slot < n_slots_; ++slot) slots_[slot] = {};
    for (u32 i = 0; i < size_; ++i) slots_[used_[i]].tag |= kUnmoved;
    size_ = 0;
    for (u32 from = 0; from < old_slots; ++from) {
      if (slots_[from].tag < kUnmoved) continue;
      Entry moving = slots_[from];
      slots_[from] = {};
      while (moving.tag != 0) {
        moving.tag -= kUnmoved;
        u32 slot = first_slot(moving.token());
        while (slots_[slot].tag != 0 && slots_[slot].tag < kUnmoved) slot = next_slot(slot);
        const Entry displaced = slots_[slot];
        slots_[slot] = moving;
        used_[size_++] = slot;
        moving = displaced;
      }
    }
  }

  Entry* slots_ = nullptr;
  u32* used_ = nullptr;
  u32 size_ = 0;
  i32 limit_ = 0;
  u32 n_slots_ = 0;
  u32 salt_ = 0;
};

}  // namespace tokendraw
