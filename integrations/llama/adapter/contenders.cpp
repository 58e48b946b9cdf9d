#include "adapter/contenders.h"

#include <algorithm>
#include <functional>

#include "adapter/unpack.h"

namespace tokendraw::llama {
namespace {

// Looking at one token costs about as much as copying this many.
constexpr std::size_t kCostOfALook = 96;
// On a shuffled row, finding the best k takes about this many times k looks.
constexpr std::size_t kLooksPerToken = 14;

}  // namespace

bool Contenders::find(std::span<const llama_token_data> entries, Track& track,
                      std::vector<Token>& ids) {
  const Plan& start = track.start();
  const std::int32_t n_vocab = track.request().n_vocab();
  const std::size_t k = narrowed_width(start.cuts, n_vocab);
  const std::size_t most = entries.size() / (kCostOfALook * kLooksPerToken);
  if (k > most || std::cmp_greater(entries.size(), n_vocab)) return false;

  ids.clear();
  for (std::size_t stage = 0; stage < start.n_edits; ++stage) {
    split::list_edits(track.sequence(), stage, edits_);
    for (const split::TokenEdit& edit : edits_) {
      if (std::cmp_less(edit.token, entries.size())) ids.push_back(edit.token);
    }
  }
  // Every edited token may be among the best, and fall.
  if (k + ids.size() > most || !find_best(entries, k + ids.size())) return false;
  for (const Key key : best_) ids.push_back(id_of(key));
  return true;
}

// The floor rises as it goes. A later token that only equals it loses the tie.
bool Contenders::find_best(std::span<const llama_token_data> entries, std::size_t count) {
  best_.clear();
  float floor = -kInfinity;
  for (std::size_t next = 0, looks = 0; next < entries.size(); looks += found_.size()) {
    if (looks > entries.size() / kCostOfALook) return false;
    next = list_above(floor, entries, next, count, found_);
    for (const Token id : found_) {
      if (entries[id].id != id || is_nan(entries[id].logit)) return false;
      best_.push_back(make_key(entries[id].logit, id));
    }
    if (best_.size() < count) continue;
    const auto last = best_.begin() + static_cast<std::ptrdiff_t>(count - 1);
    std::ranges::nth_element(best_, last, std::greater());
    floor = logit_of(*last);
    best_.resize(count);
  }
  return true;
}

}  // namespace tokendraw::llama
