#include "audit/cases.h"

#include <cmath>
#include <initializer_list>
#include <limits>

namespace tokendraw::audit {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

// The grid's profiles. No token's id is its rank, and no cut of the grid falls near a token.
const Row kPeaked{"peaked", {1.5, 9, 0.25, 5.5, -1, 3.25, 6.5, -2.5, 2, 4.5, -0.5, 0.75}};
const Row kSloped{"sloped", {1.4, 4, 0.6, 3.1, -0.3, 2.2, 3.6, -0.8, 1.8, 2.7, 0.1, 1}};
const Row kFlat{"flat", {0.61, 0.93, 0.45, 0.87, 0.27, 0.75, 1, 0.2, 0.67, 0.82, 0.36, 0.52}};

const Row kTenths{"tenths", {std::log(0.2F), std::log(0.4F), std::log(0.1F), std::log(0.3F)}};
const Row kHalves{"halves", {0, std::log(0.25F), std::log(0.5F), std::log(0.125F)}};
const Row kLevel{"level", {1, 1, 1, 1, 1, 1, 1, 1}};
const Row kTiedPairs{"tied pairs", {1, 3, 2, 3, 1, 2, 0, 2, 1, 0, 2, 1}};
const Row kMasked{"masked", {kBanned, 2, kBanned, 3, 0.5, kBanned, kBanned, 1}};
const Row kOneLive{"one live", {kBanned, kBanned, -4, kBanned, kBanned, kBanned}};

const Row kOddWidth{"50,257 sloping", {9, 12, 7.5, 11, 10.25}, 50'252, 6, 0.000244140625F, 65'521};
const Row kCoarse{"32,000 in 256 levels", {3, 5.5, 4}, 31'997, 2, 0.0625, 256};
const Row kLongTail{"262,144 with a long tail", {20, 17, 18.5, 15}, 262'140, 3, 0.03125, 64};

class Suites {
 public:
  void add(std::string_view suite, std::initializer_list<Row> rows,
           std::initializer_list<std::string> requests, const Case& rest = {}) {
    for (const Row& row : rows) {
      for (const std::string& fields : requests) {
        cases_.push_back({std::string(suite), row, std::string("{").append(fields).append("}"),
                          rest.ending, rest.history, rest.cloned});
      }
    }
  }

  std::vector<Case> take() { return std::move(cases_); }

 private:
  std::vector<Case> cases_;
};

void add_grid(Suites& suites) {
  for (const char* sampler : {"top_p", "min_p"}) {
    for (const Row& profile : {kPeaked, kSloped, kFlat}) {
      for (const char* p : {"0.5", "0.7", "0.9", "0.95"}) {
        for (const char* min_keep : {"0", "1", "2", "3", "5", "8"}) {
          suites.add(kGridSuite, {profile},
                     {std::string("\"") + sampler + "\": " + p + ", \"min_keep\": " + min_keep});
        }
      }
    }
  }
}

const std::string kDefaults = R"("top_k": 10, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8)";
const std::string kPenalties =
    R"("repeat_penalty": 1.5, "frequency_penalty": 0.3, "presence_penalty": 0.7)";
const std::string kDry = R"("dry_multiplier": 1.3, "dry_penalty_last_n": 64)";
const std::string kBias = R"("logit_bias": [[1, -2.3], [4, 3.7], [6, false]])";
const std::vector<Token> kHistory{3, 9, 1, 6, 4, 4, 3, 9, 1, 6, 5, 3, 9};

void add_samplers(Suites& suites) {
  const std::initializer_list<Row> rows{kPeaked, kSloped};
  suites.add("samplers", rows,
             {R"("top_k": 1)", R"("top_k": 5)", R"("temperature": 0)", R"("temperature": 0.3)",
              R"("temperature": 2)", R"("temperature": 1, "dynatemp_range": 0.5)",
              R"("temperature": 0, "dynatemp_range": 1.5)", kBias,
              R"("logit_bias": [[3, 1.25], [3, 2.5]])"});
  suites.add("samplers", rows, {""}, {.ending = Ending::greedy});
  suites.add("samplers", rows, {""}, {.ending = Ending::draw});
  suites.add("samplers", rows, {kPenalties, kDry}, {.history = kHistory});
  // An edit is worth a graph only before a cut.
  for (const std::string& edit : {kBias, kPenalties, kDry}) {
    suites.add("samplers", rows, {edit + R"(, "top_k": 8)"}, {.history = kHistory});
  }
}

void add_chains(Suites& suites) {
  const std::initializer_list<Row> rows{kPeaked, kSloped, kFlat};
  suites.add("chains", rows,
             {kDefaults, kDefaults + R"(, "min_keep": 6)", kBias + ", " + kDefaults,
              kDefaults + R"(, "samplers": ["temperature", "min_p", "top_k", "top_p"])",
              R"("top_p": 0.8, "top_k": 3, "samplers": ["top_p", "top_k"])",
              R"("top_p": 0.8, "temperature": 1, "dynatemp_range": 0.5)"},
             {.ending = Ending::draw});
  suites.add("chains", rows, {R"("top_k": 5)", R"("top_p": 0.9)"}, {.ending = Ending::greedy});
  suites.add("chains", rows, {kBias + ", " + kPenalties + ", " + kDry + ", " + kDefaults},
             {.ending = Ending::draw, .history = kHistory});
}

void add_edges(Suites& suites) {
  suites.add("boundaries", {kTenths},
             {R"("top_p": 0.4)", R"("top_p": 0.7)", R"("top_p": 0.9)", R"("top_p": 0)"});
  suites.add(
      "boundaries", {kHalves},
      {R"("min_p": 0.25)", R"("min_p": 0.5)", R"("min_p": 1)", R"("min_p": 0.9, "min_keep": 100)"});
  suites.add("boundaries", {kLevel}, {R"("top_p": 0.5)", R"("min_p": 1)"});
  suites.add("ties", {kLevel, kTiedPairs},
             {R"("top_k": 1)", R"("top_k": 3)", R"("top_p": 0.6)", R"("temperature": 0)",
              R"("min_p": 0.9, "min_keep": 4)"});
  suites.add("ties", {kLevel, kTiedPairs}, {""}, {.ending = Ending::greedy});
  suites.add("banned", {kMasked, kOneLive},
             {R"("top_k": 5)", R"("top_p": 0.7)", R"("min_p": 0.2)", R"("temperature": 0)",
              R"("top_p": 0.5, "min_keep": 6)", R"("min_p": 0.5, "min_keep": 6)",
              R"("logit_bias": [[0, 5]], "top_k": 2)"});
}

void add_large_rows(Suites& suites) {
  suites.add("large", {kOddWidth, kCoarse},
             {R"("top_k": 40)", R"("top_p": 0.9)", R"("min_p": 0.3, "min_keep": 50)",
              R"("top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8)"});
  suites.add("large", {kLongTail}, {R"("top_k": 40)", R"("top_p": 0.999)", R"("min_p": 0.05)"});
}

}  // namespace

std::int32_t Row::size() const { return static_cast<std::int32_t>(listed.size()) + tail_size; }

std::vector<float> Row::logits() const {
  std::vector<float> row = listed;
  for (auto i = static_cast<std::int64_t>(row.size()); i < size(); ++i) {
    row.push_back(tail_top - tail_step * static_cast<float>(i * kStride % tail_levels));
  }
  return row;
}

Request Case::request() const { return Request::from_json(settings, row.size()); }

std::string Case::description() const {
  std::string text = row.name + " " + settings;
  if (ending != Ending::none) text += ending == Ending::greedy ? " then greedy" : " then a draw";
  return cloned ? text + ", cloned" : text;
}

std::vector<Case> all_cases() {
  Suites suites;
  add_grid(suites);
  add_samplers(suites);
  add_chains(suites);
  add_edges(suites);
  add_large_rows(suites);
  suites.add("clones", {kSloped},
             {kDefaults, R"("top_p": 0.5, "min_keep": 4)", kBias, kPenalties + R"(, "top_k": 4)",
              kDry + R"(, "top_k": 4)"},
             {.history = kHistory, .cloned = true});
  return suites.take();
}

}  // namespace tokendraw::audit
