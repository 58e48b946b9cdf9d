// Each cut keeps the start of one ranking. So the graph sorts the values once, works out how many
// each cut drops from the bottom, and settles ties once, at the last cut.
#include "graph/cuts.h"

#include <algorithm>

namespace tokendraw::llama {
namespace {

constexpr std::int64_t kGroup = Operators::kGroup;
constexpr double kShrink = Operators::kShrink;
constexpr double kCountsAsReached = 1.0 / (1 << 22);

struct List {
  Tensor logits;
  Tensor ids;  // f32
};

// The values of the best `count` tokens, rising. Ties do not change them.
Tensor best_values(const Operators& ops, Tensor values, std::int64_t count) {
  return ops.rising(ops.gather(values, ops.largest(values, count)));
}

// The best k tokens lie in the k groups with the best maxima, ties going to the earlier group.
List best_groups(const Operators& ops, const List& row, std::int64_t k) {
  const std::int64_t groups = Operators::size(row.logits) / kGroup;
  // Pooling never goes below -FLT_MAX, so halving keeps that logit apart from a banned group. Its
  // window is square because Vulkan swaps the two sides.
  Tensor squares = ggml_reshape_3d(ops, ggml_scale(ops, row.logits, 0.5F), 8, 8, groups);
  Tensor maxima =
      ops.shrink(ops.flat(ggml_pool_2d(ops, squares, GGML_OP_POOL_MAX, 8, 8, 8, 8, 0, 0)));
  Tensor threshold = ops.first(best_values(ops, maxima, k), 1);
  Tensor chosen = ops.largest(ops.tie_keys(maxima, ops.counting(0, groups), threshold), k);
  const auto take = [&](Tensor x) {
    return ops.flat(ggml_get_rows(ops, ops.rows(x, kGroup), chosen));
  };
  return {take(row.logits), take(row.ids)};
}

// 0, or NaN if the row holds one. Magnitudes add up to no other NaN.
Tensor nan_or_zero(const Operators& ops, Tensor row) {
  Tensor sums = ops.flat(ggml_sum_rows(ops, ops.rows(ggml_abs(ops, row), kGroup)));
  return ggml_scale(ops, ggml_exp(ops, ggml_neg(ops, ggml_sum(ops, sums))), 0);
}

// Counts how many of the rising values the cuts drop.
class Dropped {
 public:
  Dropped(const Operators& ops, Tensor rising)
      : ops_(ops), size_(Operators::size(rising)), rising_(rising) {}

  // Null while nothing can be dropped.
  [[nodiscard]] Tensor count() const { return count_; }

  void apply(const Cut& cut) {
    if (cut.count >= size_) return;
    const auto most = static_cast<double>(size_ - cut.count);
    if (cut.stage == Stage::top_k) return raise_to(ggml_fill(ops_, ops_.counting(0, 1), most));
    raise_to(ops_.clamp(cut.stage == Stage::top_p ? by_mass(cut) : by_ratio(cut), 0, most));
  }

 private:
  // Each value less the best.
  Tensor gaps() {
    if (gaps_ == nullptr) gaps_ = ggml_sub(ops_, rising_, ops_.element(rising_, size_ - 1));
    return gaps_;
  }

  Tensor by_ratio(const Cut& cut) {
    const double least = std::log(double{cut.share}) - kCountsAsReached;
    return ops_.count_positive(ops_.affine(gaps(), -kShrink / cut.temperature, least));
  }

  // Summing from the lightest token up keeps the tail's mass precise.
  Tensor by_mass(const Cut& cut) {
    Tensor weights = ggml_exp(ops_, ops_.affine(gaps(), kShrink / cut.temperature, 0));
    if (count_ != nullptr) {
      Tensor alive = ops_.clamp(ggml_sub(ops_, ops_.counting(1, size_), count_), 0, 1);
      weights = ggml_mul(ops_, weights, alive);
    }
    Tensor sums = ops_.running_sum(weights);
    Tensor total = ops_.element(sums, size_ - 1);
    Tensor spare = ops_.affine(total, 1 - double{cut.share} + kCountsAsReached, 0);
    Tensor kept = ops_.count_positive(ggml_sub(ops_, sums, spare));
    return ops_.affine(kept, -1, static_cast<double>(size_));
  }

  void raise_to(Tensor count) {
    count_ = count_ == nullptr
                 ? count
                 : ggml_add(ops_, count_, ggml_relu(ops_, ggml_sub(ops_, count, count_)));
  }

  Operators ops_;
  std::int64_t size_;
  Tensor rising_;
  Tensor gaps_ = nullptr;
  Tensor count_ = nullptr;
};

// Bans all but the first `size - dropped`. Adding -infinity would turn +infinity into NaN.
Tensor ban_the_end(const Operators& ops, Tensor logits, std::int64_t size, Tensor dropped) {
  Tensor places = ops.counting(1, Operators::size(logits));
  Tensor room = ggml_sub(ops, ops.affine(places, -1, static_cast<double>(size + 1)), dropped);
  Tensor choices = ggml_concat(ops, ggml_fill(ops, dropped, -INFINITY), logits, 0);
  return ops.gather(choices, ops.indices(ggml_mul(ops, places, ops.clamp(room, 0, 1))));
}

}  // namespace

std::int64_t narrowed_width(std::span<const Cut> cuts, std::int64_t n_vocab) {
  for (const Cut& cut : cuts) {
    if (cut.stage == Stage::top_k) n_vocab = std::min(n_vocab, cut.count);
  }
  return n_vocab;
}

Narrowed apply_cuts(const Operators& ops, Tensor row, std::int64_t n_vocab,
                    std::span<const Cut> cuts) {
  // Only top_p needs the mass of the tokens that a later top_k drops.
  const auto top_p = std::ranges::find(cuts, Stage::top_p, &Cut::stage);
  const std::int64_t sorted = narrowed_width({cuts.begin(), top_p}, n_vocab);
  const std::int64_t width = narrowed_width(cuts, n_vocab);

  List list{row, ops.counting(0, Operators::size(row))};
  if (4 * kGroup * sorted <= n_vocab) list = best_groups(ops, list, sorted);
  Tensor values = ops.shrink(list.logits);
  Tensor rising =
      sorted == n_vocab ? ops.rising(ops.first(values, n_vocab)) : best_values(ops, values, sorted);
  Dropped dropped(ops, rising);
  for (const Cut& cut : cuts) dropped.apply(cut);

  Tensor order = nullptr;
  Tensor logits = nullptr;
  if (dropped.count() == nullptr) {
    order = ops.largest(ops.tie_keys(values, list.ids, ops.first(rising, 1)), width);
    logits = ops.gather(list.logits, order);
  } else {
    Tensor last_kept = ops.gather(rising, ops.indices(dropped.count()));
    order = ops.largest_first(ops.tie_keys(values, list.ids, last_kept), width);
    logits = ban_the_end(ops, ops.gather(list.logits, order), sorted, dropped.count());
  }
  return {ggml_add(ops, logits, nan_or_zero(ops, row)), ops.indices(ops.gather(list.ids, order))};
}

}  // namespace tokendraw::llama
