// The CPU's passes over a row; engine/edited_row.h states their contracts. Highway finds and packs
// the tokens that matter, and the shared code's arithmetic runs over them in plain dense loops.
#if defined(TOKENDRAW_CPU_PASSES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_PASSES_INL_H
#undef TOKENDRAW_CPU_PASSES_INL_H
#else
#define TOKENDRAW_CPU_PASSES_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/adder-inl.h"
#include "cpu/kernel.h"
#include "cpu/scan-inl.h"
#include "cpu/team-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

class Passes {
 public:
  Passes(Scratch& scratch, const Job& job)
      : scratch_(&scratch),
        logits_(&job.logits),
        source_(scratch.source),
        team_{{}, &scratch.sorter} {
    source_.data = job.logits.ids == nullptr ? job.logits.data : nullptr;
    source_.type = job.logits.type;
    source_.n_vocab = job.program.n_vocab;
    source_.mask = job.mask;
    read();
  }

  Team& team() { return team_; }
  [[nodiscard]] const Source& source() const { return source_; }

  [[nodiscard]] Key* list() const { return scratch_->list; }
  [[nodiscard]] u32* counter() const { return &scratch_->counter; }

  [[nodiscard]] float largest_maximum() {
    return from_ordered(max_over(team_, source_.n_groups(), [maxima = source_.maxima](i32 g) {
      return ordered(maxima[g]) | (is_nan(maxima[g]) ? ~0U : 0);
    }));
  }

  void read_unmasked() {
    source_.mask = nullptr;
    source_.has_edits = false;
    read();
  }

  void start_edits() {
    if (source_.has_edits) return;
    for (i32 i = 0; i < scratch_->n_touched; ++i) source_.edited[scratch_->touched[i]] = 0;
    scratch_->n_touched = 0;
    source_.has_edits = true;
  }

  u64 mark_edited(i32 group, u64 bits) {
    const u64 before = source_.edited[group];
    source_.edited[group] = before | bits;
    scratch_->touched[scratch_->n_touched] = group;
    scratch_->n_touched += before == 0 ? 1 : 0;
    return before;
  }

  void refresh() {
    const Source source = source_;
    HWY_ALIGN float buffer[kGroupSize];

    const i32 n_open = open({source.maxima, kOnlyUnknown});
    for (i32 i = 0; i < n_open; ++i) {
      const i32 group = scratch_->open[i];
      source.maxima[group] = maximum_of(load_group(source, group, buffer));
    }
  }

  // Deals the groups into bins, a few times k of them, and takes the k-th largest bin.
  float bound_for(i32 k) {
    const i32 n_groups = source_.n_groups();
    if (k > n_groups) return -kLargest;
    const i32 n_bins = lesser(ceil_div(k * 5 / 2, 32) * 32, n_groups);
    auto* bins = reinterpret_cast<float*>(scratch_->list);
    const float* maxima = source_.maxima;
    memcpy(bins, maxima, sizeof(float) * static_cast<std::size_t>(n_bins));
    for (i32 from = n_bins; from < n_groups; from += n_bins) {
      const i32 size = lesser(n_bins, n_groups - from);
      for (i32 i = 0; i < size; ++i) bins[i] = greater(bins[i], maxima[from + i]);
    }
    auto* orders = reinterpret_cast<u32*>(bins);
    for (i32 i = 0; i < n_bins; ++i) orders[i] = ordered(bins[i]);
    team_.sort(orders, n_bins);
    return greater(from_ordered(orders[k - 1]), -kLargest);
  }

  template <class Tally>
  Tally sweep(Key floor, Tally empty) {
    Adder<Tally> adder(empty);
    i32 done = 0;
    if (floor == kAnyLive && source_.mask == nullptr && !source_.has_edits &&
        source_.type != DType::f16) {
      done = source_.n_vocab & -(2 * kGroupSize);
      if (source_.type == DType::f32) {
        adder.add(static_cast<const float*>(source_.data), done);
      } else {
        adder.add_bf16(static_cast<const u16*>(source_.data), done);
      }
    }
    HWY_ALIGN float logits[kBatch];
    const i32 n_open = open({source_.maxima, floor}, done / kGroupSize);
    for (i32 next = 0; next < n_open; next += kBatch / kGroupSize) {
      const i32 count = lesser(n_open - next, kBatch / kGroupSize);
      copy_admitted(scratch_->open + next, count, floor, logits);
      adder.add(logits, count * kGroupSize);
    }
    return adder.total();
  }

  template <class Ranges, class Map, class Sink>
  HWY_FLATTEN void visit(const Groups& groups, const Ranges& ranges, Map map, Sink sink) {
    const Map local_map = map;
    Sink local_sink = sink;
    Packed packed;
    decltype(map(0, 0.0F)) mapped[kBatch];
    const i32 n_open = open(groups);
    bool more = true;
    for (i32 next = 0; more && next < n_open;) {
      const i32 size = pack(next, n_open, ranges, packed);
      // Whole vectors, so that no token takes the scalar route.
      const i32 padded = (size + kLanes - 1) & -kLanes;
      for (i32 i = 0; i < padded; ++i) mapped[i] = local_map(packed.ids[i], packed.logits[i]);
      for (i32 i = 0; i < size; ++i) more &= local_sink(packed.ids[i], mapped[i]);
    }
  }

  template <class Map>
  HWY_FLATTEN void store(const Groups& groups, float* out, Map map) {
    const Source source = source_;
    const Map local = map;
    HWY_ALIGN float buffer[kGroupSize];
    HWY_ALIGN float mapped[kGroupSize];
    const i32 n_open = open(groups);
    for (i32 next = 0; next < n_open; ++next) {
      const i32 first = scratch_->open[next] * kGroupSize;
      const float* logits = load_group(source, first / kGroupSize, buffer);
      for (i32 i = 0; i < kGroupSize; ++i) mapped[i] = local(first + i, logits[i]);
      if (source.n_vocab - first >= kGroupSize) {
        memcpy(out + first, mapped, sizeof(mapped));
      } else {
        std::copy_n(mapped, source.n_vocab - first, out + first);
      }
    }
  }

 private:
  struct Packed {
    HWY_ALIGN float logits[kBatch + kLanes];
    HWY_ALIGN i32 ids[kBatch + kLanes];
  };

  void read() {
    if (logits_->ids == nullptr) {
      scan(source_);
      return;
    }
    // A sparse row lives wholly in the overlay.
    start_edits();
    std::fill_n(source_.maxima, source_.n_groups(), -kInfinity);
    for (std::size_t i = 0; i < logits_->size; ++i) {
      const Token id = logits_->ids[i];
      const i32 group = id / kGroupSize;
      if (mark_edited(group, ~u64{0}) == 0) {
        std::fill_n(source_.overlay + i64{group} * kGroupSize, kGroupSize, -kInfinity);
        source_.maxima[group] = kUnknownMaximum;
      }
      source_.overlay[id] = element(logits_->data, logits_->type, static_cast<i64>(i));
    }
  }

  // Lists the open groups from `first` on in scratch_->open.
  HWY_NOINLINE i32 open(const Groups& groups, i32 first = 0) {
    i32* end = scratch_->open;
    Team::each_where(
        source_.n_groups() - first,
        [groups, first](i32 i) { return groups.opens(first + i, groups.values[first + i]); },
        [&end, first](i32 i) { *end++ = first + i; });
    return static_cast<i32>(end - scratch_->open);
  }

  HWY_NOINLINE void copy_admitted(const i32* groups, i32 count, Key floor,
                                  float* HWY_RESTRICT out) {
    const Source source = source_;
    HWY_ALIGN float buffer[kGroupSize];
    for (i32 next = 0; next < count; ++next, out += kGroupSize) {
      const i32 first = groups[next] * kGroupSize;
      const float* logits = load_group(source, groups[next], buffer);
      for (i32 i = 0; i < kGroupSize; ++i)
        out[i] = admits(floor, logits[i], first + i) ? logits[i] : -kInfinity;
    }
  }

  // Packs the range's tokens from the open groups at `next` and on, until the batch is full.
  template <class Ranges>
  HWY_NOINLINE i32 pack(i32& next, i32 n_open, const Ranges ranges, Packed& packed) {
    const Floats d;
    const Ints di;
    const Source source = source_;
    const i32* groups = scratch_->open;
    const auto lane_ids = hn::Iota(di, 0);
    HWY_ALIGN float buffer[kGroupSize];
    std::size_t size = 0;
    i32 at = next;
    for (; at < n_open && size <= kBatch - kGroupSize; ++at) {
      const i32 first = groups[at] * kGroupSize;
      const float* logits = load_group(source, groups[at], buffer);
      const Range range = ranges.in(groups[at]);
      const auto low = hn::Set(d, range.low);
      const auto high = hn::Set(d, range.high);
      const auto hole_low = hn::Set(d, range.hole_low);
      const auto hole_high = hn::Set(d, range.hole_high);
      for (i32 i = 0; i < kGroupSize; i += kLanes) {
        const auto value = hn::LoadU(d, logits + i);
        const auto in_hole = hn::And(hn::Gt(value, hole_low), hn::Lt(value, hole_high));
        const auto wanted = hn::AndNot(in_hole, hn::And(hn::Ge(value, low), hn::Le(value, high)));
        const auto ids = hn::Add(lane_ids, hn::Set(di, first + i));
        // Not CompressStore, which Highway 1.0.3 makes slow on Zen 4.
        hn::StoreU(hn::Compress(value, wanted), d, packed.logits + size);
        hn::StoreU(hn::Compress(ids, hn::RebindMask(di, wanted)), di, packed.ids + size);
        size += hn::CountTrue(d, wanted);
      }
    }
    hn::StoreU(hn::Set(d, -kInfinity), d, packed.logits + size);
    hn::StoreU(lane_ids, di, packed.ids + size);
    next = at;
    return static_cast<i32>(size);
  }

  Scratch* scratch_;
  const Logits* logits_;
  Source source_;
  Team team_;
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
