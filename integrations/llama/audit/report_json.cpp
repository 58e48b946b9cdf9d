#include <nlohmann/json.hpp>

#include "audit/audit.h"
#include "audit/expected.h"

namespace tokendraw::audit {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Side& side, const Route& route) {
  constexpr std::size_t kMostListed = 64;
  return {{"route", route.name},
          {"count", side.kept.size()},
          {"kept", side.kept.size() <= kMostListed ? Json(side.kept) : Json()},
          {"obeys_law", side.obeys_law},
          {"within_margin", side.within_margin}};
}

Json json_of(const Cell& cell, const Subject& subject) {
  return {{"suite", cell.item.suite},
          {"case", cell.item.description()},
          {"request", Json::parse(cell.item.settings)},
          {"control", cell.is_control()},
          {"on_host", cell.on_host},
          {"threshold_count", cell.threshold_count},
          {"expected_count", cell.expected_count},
          {"first", json_of(cell.first, subject.routes[0])},
          {"second", json_of(cell.second, subject.routes[cell.route])},
          {"relation", name_of(cell.relation)},
          {"verdict", name_of(cell.verdict)}};
}

Json grid_counts(const Report& report, std::string_view sampler) {
  const auto count = [&](auto matches) {
    return report.count([&](const Cell& cell) {
      return cell.in_grid() && cell.sampler() == sampler && matches(cell);
    });
  };
  return {{"cells", count([](auto&) { return true; })},
          {"controls", count([](auto& cell) { return cell.is_control(); })},
          {"differences", count([](auto& cell) { return is_difference(cell.verdict); })},
          {"subsets", count([](auto& cell) { return cell.relation == Relation::subset; })},
          {"floors", count([](auto& cell) { return cell.verdict == Verdict::floor; })}};
}

}  // namespace

std::string json_of(const Report& report) {
  std::string summary = summary_of(report);
  summary.pop_back();
  Json document{
      {"subject", report.subject.name},
      {"device", report.device},
      {"summary", summary},
      {"trusted", report.trusted()},
      {"differences", report.count([](auto& cell) { return is_difference(cell.verdict); })},
      {"rounding_margin", kRoundingMargin},
      {"grid", {{"top_p", grid_counts(report, "top_p")}, {"min_p", grid_counts(report, "min_p")}}},
      {"cells", Json::array()},
      {"reproductions", Json::object()}};
  for (const Cell& cell : report.cells) document["cells"].push_back(json_of(cell, report.subject));
  for (const auto& [file_name, source] : make_reproductions(report)) {
    document["reproductions"][file_name] = source;
  }
  return document.dump() + '\n';
}

}  // namespace tokendraw::audit
