// Runs the same rows through two routes to one sampler, and through double precision, and says
// where they differ. docs/audit.md describes the method and the output.
#pragma once

#include <llama-cpp.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "audit/cases.h"
#include "device/device.h"

namespace tokendraw::audit {

// One way to run a case.
struct Route {
  std::string name;
  std::function<llama_sampler_ptr(const Case&)> make_chain;
  // The body of a C++ function that returns that chain.
  std::function<std::string(const Case&)> source;
  bool on_device = false;  // through the chain's backend_apply, not its apply alone
};

// Every other route is compared with the first.
struct Subject {
  std::string name;
  std::vector<Route> routes;
  std::string header;     // what the routes' source includes
  std::string libraries;  // and links
};

Subject llama_cpp_subject();
Subject tokendraw_subject(const llama::Device& device);

// From `floor` on, a verdict is a difference.
enum class Verdict : std::uint8_t {
  same,
  rounding,       // every cut is within the margin of where double precision puts it
  floor,          // the second route lacks exactly the tokens that min_keep adds
  tie,            // the same logits were kept, under other ids
  probabilities,  // the same tokens were kept, with other probabilities
  kept_set,       // any other difference between the routes
  both_wrong,     // the routes agree with each other, but not with double precision
};
inline constexpr int kVerdicts = static_cast<int>(Verdict::both_wrong) + 1;

std::string_view name_of(Verdict verdict);
inline bool is_difference(Verdict verdict) { return verdict >= Verdict::floor; }

// The second route's kept set beside the first's.
enum class Relation : std::uint8_t { equal, subset, superset, neither };
std::string_view name_of(Relation relation);

struct Side {
  std::vector<Token> kept;            // rising
  std::vector<double> probabilities;  // falling
  bool obeys_law = false;             // kept = max(threshold count, min(min_keep, live tokens))
  bool within_margin = false;         // of double precision, in its set and its probabilities
};

struct Cell {
  Case item;
  std::size_t route = 0;  // the second one
  Side first, second;
  bool on_host = false;  // the route is a device's, but the device ran none of this case
  std::size_t threshold_count = 0;
  std::size_t expected_count = 0;
  double expected_top_probability = 0;
  Relation relation = Relation::equal;
  Verdict verdict = Verdict::same;

  [[nodiscard]] bool in_grid() const { return item.suite == kGridSuite; }
  // A floor of 0 or 1 changes nothing, so a difference here is the harness's or the device's.
  [[nodiscard]] bool is_control() const;
  // In the grid: top_p or min_p.
  [[nodiscard]] std::string_view sampler() const;
};

struct Report {
  Subject subject;
  std::string device;
  std::vector<Cell> cells;

  [[nodiscard]] std::size_t count(const std::function<bool(const Cell&)>& matches) const;
  [[nodiscard]] bool trusted() const;
  [[nodiscard]] bool found_difference() const;
};

Report run_audit(const Subject& subject, const llama::Device& device,
                 const std::vector<Case>& cases);

// A standalone program that exits with 1 for as long as the difference is there.
struct Reproduction {
  std::string file_name;
  std::string source;
};

// One for each kind of difference, from its smallest case.
std::vector<Reproduction> make_reproductions(const Report& report);

std::string summary_of(const Report& report);
std::string text_of(const Report& report);
std::string json_of(const Report& report);

}  // namespace tokendraw::audit
