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
#include "backend/cpu/maxima-inl.h"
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

  float bound_for(i32 k) { return bound_of_best(source_, k, reinterpret_cast<float*>(list())); }

  i32 count_open(Key floor) { return static_cast<i32>(open({source_.maxima, floor}).size()); }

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
  HWY_INLINE void read() {
    const Logits& logits = *logits_;
    source_.data = logits.data;
    source_.type = logits.type;
    source_.stride = 1;
    if (logits.ids == nullptr && logits.stride == 1) return scan(source_);
    read_scattered();
  }

  HWY_NOINLINE void read_scattered() {
    const Logits& logits = *logits_;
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
  std::span<const i32> open(const Groups groups, i32 first = 0) {
    return {scratch_->open, list_open(groups, first, source_.n_groups(), scratch_->open)};
  }

  Scratch* scratch_;
  const Logits* logits_;
  Source source_;
  VectorTeam team_;
  bool reads_few_groups_;  // after the first read
};

// Takes the place of the engine's outlined() on this back end's rows. The engine is compiled for no
// vector target, so on its own it would call each loop, and a call into cold code is slow.
template <class Row, class Work>
  requires std::same_as<Row, Passes> || std::same_as<Row, WideRow<Passes>>
HWY_NOINLINE HWY_FLATTEN auto outlined(Row& row, Work work) {
  return work(row);
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
