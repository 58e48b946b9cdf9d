#include "audit/audit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "audit/expected.h"

namespace tokendraw::audit {
namespace {

constexpr double kProbabilityMargin = 1e-4;  // total variation

// The probabilities are the sampler's own where it drew, and its logits' softmax otherwise.
Side read_side(const llama_token_data_array& array, Ending ending) {
  std::vector<llama_token_data> live(array.data, array.data + array.size);
  if (ending != Ending::none) {
    if (array.selected < 0) return {};
    const llama_token_data selected = array.data[array.selected];
    if (ending == Ending::greedy || std::isinf(selected.logit)) return {{selected.id}, {1.0}};
  }
  std::erase_if(live, [](const llama_token_data& entry) { return !(entry.logit > -INFINITY); });
  std::ranges::sort(live, std::greater(), &llama_token_data::logit);

  Side side;
  for (const llama_token_data& entry : live) {
    side.kept.push_back(entry.id);
    side.probabilities.push_back(
        ending == Ending::draw ? entry.p : std::exp(double{entry.logit} - live[0].logit));
  }
  std::ranges::sort(side.kept);
  if (ending != Ending::draw) {
    const double total = std::accumulate(side.probabilities.begin(), side.probabilities.end(), 0.0);
    for (double& probability : side.probabilities) probability /= total;
  }
  return side;
}

struct Run {
  Side side;
  bool on_host = false;
};

Run run_route(const Route& route, const Case& item, const llama::Device& device) {
  llama_sampler_ptr chain = route.make_chain(item);
  for (const Token token : item.history) llama_sampler_accept(chain.get(), token);
  if (item.cloned) chain.reset(llama_sampler_clone(chain.get()));

  if (route.on_device) {
    llama::GraphRunner runner(device, chain.get(), item.row.size());
    runner.upload(item.row.logits());
    return {read_side(runner.apply(), item.ending), !runner.offloaded()};
  }
  std::vector<llama_token_data> storage;
  llama_token_data_array array = llama::fill_candidates(item.row.logits(), storage);
  llama_sampler_apply(chain.get(), &array);
  return {read_side(array, item.ending)};
}

// Whether the side holds the best tokens, however it settled ties.
bool keeps_the_best(const Side& side, const Expected& expected) {
  if (side.kept.empty() || side.kept.size() > expected.ranked.size()) return false;
  if (side.kept.front() < 0 || std::cmp_greater_equal(side.kept.back(), expected.edited.size())) {
    return false;
  }
  std::vector<double> logits;
  logits.reserve(side.kept.size());
  for (const Token token : side.kept) logits.push_back(expected.edited[token]);
  std::ranges::sort(logits, std::greater());
  return std::equal(logits.begin(), logits.end(), expected.ranked.begin());
}

bool close(const std::vector<double>& a, const std::vector<double>& b) {
  double distance = 0;
  for (std::size_t i = 0; i < a.size(); ++i) distance += std::abs(a[i] - b[i]) / 2;
  return distance <= kProbabilityMargin;
}

void hold_to(const Expected& expected, Side& side) {
  const std::size_t count = side.kept.size();
  side.obeys_law = count == expected.count;
  side.within_margin = keeps_the_best(side, expected) && count >= expected.fewest &&
                       count <= expected.most &&
                       (!side.obeys_law || close(side.probabilities, expected.probabilities));
}

Relation relate(const Side& first, const Side& second) {
  if (first.kept == second.kept) return Relation::equal;
  if (std::ranges::includes(first.kept, second.kept)) return Relation::subset;
  return std::ranges::includes(second.kept, first.kept) ? Relation::superset : Relation::neither;
}

Verdict judge(const Cell& cell, const Expected& expected) {
  const auto& [first, second] = std::tie(cell.first, cell.second);
  const bool equal = cell.relation == Relation::equal;
  if (first.within_margin && second.within_margin) {
    if (!equal && first.kept.size() == second.kept.size()) return Verdict::tie;
    return first.obeys_law && second.obeys_law ? Verdict::same : Verdict::rounding;
  }
  if (equal) {
    return close(first.probabilities, second.probabilities) ? Verdict::both_wrong
                                                            : Verdict::probabilities;
  }
  const bool lacks_floor = first.within_margin && cell.relation == Relation::subset &&
                           second.kept.size() == expected.without_floor &&
                           keeps_the_best(second, expected);
  return lacks_floor ? Verdict::floor : Verdict::kept_set;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, kVerdicts> kNames{
      "same", "rounding", "floor", "tie", "probabilities", "kept_set", "both_wrong"};
  return kNames[static_cast<int>(verdict)];
}

std::string_view name_of(Relation relation) {
  constexpr std::array<std::string_view, 4> kNames{"equal", "subset", "superset", "neither"};
  return kNames[static_cast<int>(relation)];
}

bool Cell::is_control() const { return in_grid() && item.request().settings().min_keep <= 1; }

std::string_view Cell::sampler() const { return tokendraw::name_of(item.request().stages()[0]); }

std::size_t Report::count(const std::function<bool(const Cell&)>& matches) const {
  return std::ranges::count_if(cells, matches);
}

bool Report::trusted() const {
  return count([](const Cell& cell) { return is_difference(cell.verdict) && cell.is_control(); }) ==
         0;
}

bool Report::found_difference() const {
  return std::ranges::any_of(cells, is_difference, &Cell::verdict);
}

Report run_audit(const Subject& subject, const llama::Device& device,
                 const std::vector<Case>& cases) {
  Report report{subject, device.name()};
  for (const Case& item : cases) {
    const Expected expected = expected_of(item);
    Side first = run_route(subject.routes[0], item, device).side;
    hold_to(expected, first);
    for (std::size_t route = 1; route < subject.routes.size(); ++route) {
      Run second = run_route(subject.routes[route], item, device);
      hold_to(expected, second.side);
      Cell cell{.item = item,
                .route = route,
                .first = first,
                .second = std::move(second.side),
                .on_host = second.on_host,
                .threshold_count = expected.without_floor,
                .expected_count = expected.count,
                .expected_top_probability = expected.probabilities[0]};
      cell.relation = relate(cell.first, cell.second);
      cell.verdict = judge(cell, expected);
      report.cells.push_back(std::move(cell));
    }
  }
  return report;
}

}  // namespace tokendraw::audit
