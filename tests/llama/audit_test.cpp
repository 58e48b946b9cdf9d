// The audit must fail a sampler that has a planted fault, and name the fault.
#include "audit/audit.h"

#include <gtest/gtest.h>

#include <set>

#include "tokendraw/llama.hpp"

namespace tokendraw::test {
namespace {

using audit::Verdict;
using Fault = void (*)(Settings&);

audit::Route route_with(Fault fault, bool on_device) {
  const auto make_chain = [fault](const audit::Case& item) {
    Settings settings = item.request().settings();
    if (item.ending == audit::Ending::greedy) settings.temperature = 0;
    fault(settings);
    return llama::make_sampler(Request(settings, item.row.size()), {.own_operator = false});
  };
  return {"planted", make_chain, [](const audit::Case&) { return ""; }, on_device};
}

void no_fault(Settings& /*settings*/) {}

audit::Report audit_of(Fault in_graph, Fault on_host = no_fault) {
  std::vector<audit::Case> cases = audit::all_cases();
  std::erase_if(cases, [](const audit::Case& item) { return item.suite == "large"; });
  return audit::run_audit({"test", {route_with(on_host, false), route_with(in_graph, true)}},
                          llama::Device(), cases);
}

std::set<Verdict> differences_in(const audit::Report& report) {
  std::set<Verdict> verdicts;
  for (const audit::Cell& cell : report.cells) {
    if (is_difference(cell.verdict)) verdicts.insert(cell.verdict);
  }
  return verdicts;
}

TEST(Audit, PassesASoundSampler) { EXPECT_FALSE(audit_of(no_fault).found_difference()); }

TEST(Audit, NamesADroppedFloor) {
  const audit::Report report = audit_of([](Settings& settings) { settings.min_keep = 0; });
  EXPECT_EQ(differences_in(report), std::set{Verdict::floor});
  EXPECT_TRUE(report.trusted());
  ASSERT_EQ(make_reproductions(report).size(), 1U);
}

TEST(Audit, DoesNotTakeAShortFloorForAFullOne) {
  const audit::Report report = audit_of([](Settings& settings) { settings.min_keep /= 2; });
  EXPECT_TRUE(differences_in(report).contains(Verdict::kept_set));
}

TEST(Audit, DistrustsItselfWhenAControlDiffers) {
  const audit::Report report = audit_of([](Settings& settings) { settings.top_p *= 0.8F; });
  EXPECT_FALSE(report.trusted());
  EXPECT_NE(summary_of(report).find("cannot be trusted"), std::string::npos);
}

TEST(Audit, SeesATemperatureThatIsSlightlyOff) {
  const Fault warmer = [](Settings& settings) {
    if (settings.temperature == 2) settings.temperature = 2.02;
  };
  EXPECT_EQ(differences_in(audit_of(warmer)), std::set{Verdict::probabilities});
  EXPECT_EQ(differences_in(audit_of(warmer, warmer)), std::set{Verdict::both_wrong});
}

TEST(Audit, ListsACutWithinTheMarginAsRounding) {
  const audit::Report report = audit_of([](Settings& settings) {
    if (settings.min_p == 0.25F) settings.min_p *= 1.00001F;
  });
  EXPECT_EQ(report.count([](auto& cell) { return cell.verdict == Verdict::rounding; }), 1U);
  EXPECT_FALSE(report.found_difference());
}

}  // namespace
}  // namespace tokendraw::test
