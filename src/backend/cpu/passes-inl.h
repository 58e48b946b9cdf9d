// The CPU's passes over a row; engine/concepts.h states their contracts. Highway finds and packs
// the tokens that matter, and the shared code's arithmetic runs over them in plain dense loops.
#if defined(TOKENDRAW_CPU_PASSES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_PASSES_INL_H
#undef TOKENDRAW_CPU_PASSES_INL_H
#else
#define TOKENDRAW_CPU_PASSES_INL_H
#endif

#include <hwy/highway.h>

#include "backend/cpu/adder-inl.h"
#include "backend/cpu/kernel.h"
#include "backend/cpu/packer-inl.h"
#include "backend/cpu/scan-inl.h"
#include "backend/cpu/strided-inl.h"
#include "backend/cpu/team-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

class Passes {
 public:
  Passes(Scratch& scratch, const Job& job, const u32* mask)
      : scratch_(&scratch),
        logits_(&job.logits),
        source_(scratch.source),
        team_{{}, &scratch.sorter},
        reads_few_groups_(job.plan.has_top_k && job.task.logprobs != LogProbs::raw &&
                          job.task.logprobs != LogProbs::requested) {
    source_.n_vocab = job.program.n_vocab;
    source_.mask = mask;
    read();
  }

  VectorTeam& team() { return team_; }
  [[nodiscard]] const Source& source() const { return source_; }

  [[nodiscard]] Key* list() const { return scratch_->list; }
  [[nodiscard]] u32* counter() const { return &scratch_->counter; }

  [[nodiscard]] float largest_maximum() {
    return from_sortable(max_over(team_, source_.n_groups(), [maxima = source_.maxima](i32 g) {
      return sortable(maxima[g]) | (is_nan(maxima[g]) ? ~0U : 0);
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
    for (const i32 group : open({source.maxima, kOnlyUnknown})) {
      source.maxima[group] = maximum_of(load_group(source, group, buffer));
    }
  }

  // Spreads the groups over a few times k bins. At least k tokens reach the k-th largest bin's
  // maximum. Where the groups are too few, it spreads their tokens instead.
  HWY_NOINLINE float bound_for(i32 k) {
    const Source source = source_;
    const i32 n_groups = source.n_groups();
    const i32 n_bins = ceil_div(k * 5 / 2, kGroupSize) * kGroupSize;
    if (n_bins >= source.n_vocab) return -kLargest;
    auto* bins = reinterpret_cast<float*>(scratch_->list);
    std::fill_n(bins, n_bins, -kLargest);
    const auto deal = [bins](i32 at, const float* HWY_RESTRICT values, i32 size) HWY_ATTR {
      for (i32 i = 0; i < size; ++i) bins[at + i] = greater(bins[at + i], values[i]);
    };
    if (n_groups >= n_bins) {
      for (i32 from = 0; from < n_groups; from += n_bins)
        deal(0, source.maxima + from, lesser(n_bins, n_groups - from));
    } else {
      HWY_ALIGN float buffer[kGroupSize];
      for (i32 group = 0, at = 0; group < n_groups; ++group) {
        if (source.maxima[group] == -kInfinity) continue;
        deal(at, load_group(source, group, buffer), kGroupSize);
        at = at + kGroupSize < n_bins ? at + kGroupSize : 0;
      }
    }
    auto* orders = reinterpret_cast<u32*>(bins);
    for (i32 i = 0; i < n_bins; ++i) orders[i] = sortable(bins[i]);
    team_.sort(orders, n_bins);
    return from_sortable(orders[k - 1]);
  }

  template <class Reduction>
  Reduction sweep(Key floor, Reduction empty) {
    if (is_nan(logit_of(floor))) return empty;  // the floor just above token 0 at +inf
    Adder<Reduction> adder(empty);
    i32 done = 0;
    if (floor == kAnyLive && source_.mask == nullptr && !source_.has_edits && source_.stride == 1)
      done = adder.add_row(source_.data, source_.type, source_.n_vocab);
    HWY_ALIGN float logits[kBatch];
    Packer packer(source_, open({source_.maxima, floor}, done / kGroupSize));
    while (packer.has_more()) adder.add(logits, packer.admitted(floor, logits));
    return adder.total();
  }

  template <class Ranges, class Map, class Sink>
  HWY_FLATTEN void visit(const Groups& groups, const Ranges& ranges, Map map, Sink sink) {
    const Map local_map = map;
    Sink local_sink = sink;
    Packed packed;
    decltype(map(0, 0.0F)) mapped[kBatch];
    Packer packer(source_, open(groups));
    for (bool more = true; more && packer.has_more();) {
      const i32 size = packer.within(ranges, packed);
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
    for (const i32 group : open(groups)) {
      const i32 first = group * kGroupSize;
      const float* logits = load_group(source, group, buffer);
#pragma GCC unroll 1
      for (i32 i = 0; i < kGroupSize; ++i) mapped[i] = local(first + i, logits[i]);
      if (source.n_vocab - first >= kGroupSize) {
        memcpy(out + first, mapped, sizeof(mapped));
      } else {
        std::copy_n(mapped, source.n_vocab - first, out + first);
      }
    }
  }

 private:
  void read() {
    const Logits& logits = *logits_;
    source_.data = logits.data;
    source_.type = logits.type;
    source_.stride = 1;
    if (logits.ids == nullptr && logits.stride == 1) return scan(source_);
    if (logits.stride != 1 && scan_strided(logits, reads_few_groups_, source_)) return;
    // A sparse row lives wholly in the overlay.
    source_.data = nullptr;
    start_edits();
    std::fill_n(source_.maxima, source_.n_groups(), -kInfinity);
    for (i64 i = 0; std::cmp_less(i, logits.size); ++i) {
      const Token id = logits.ids[i * logits.stride];
      const float logit = element(logits.data, logits.type, i * logits.stride);
      if (logit == -kInfinity || id < 0 || id >= source_.n_vocab) continue;
      const i32 group = id / kGroupSize;
      if (mark_edited(group, ~u64{0}) == 0) {
        std::fill_n(source_.overlay + i64{group} * kGroupSize, kGroupSize, -kInfinity);
        source_.maxima[group] = kUnknownMaximum;
      }
      source_.overlay[id] = logit;
    }
  }

  // The open groups from `first` on. The list lasts until the next call.
  HWY_NOINLINE std::span<const i32> open(const Groups groups, i32 first = 0) {
    const i32 n_groups = source_.n_groups();
    const float edge = logit_of(groups.floor);
    const i64 last_tied = last_id(groups.floor) / kGroupSize;
    i32* end = scratch_->open;
    for (; first < n_groups; first += kGroupSize) {
      const u64 chosen = chosen_from(groups.values + first, first, edge, last_tied);
      if (chosen == 0) continue;
      end += pack(chosen & allowed_in(nullptr, n_groups - first, 0), nullptr, first, nullptr, end);
    }
    return {scratch_->open, end};
  }

  Scratch* scratch_;
  const Logits* logits_;
  Source source_;
  VectorTeam team_;
  bool reads_few_groups_;  // after the first read
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
