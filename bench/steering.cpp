// Banned strings, loops and thinking tags: what they take to compile, and what they add to a step.
#include <chrono>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "steppers.h"
#include "suites.h"

namespace tokendraw::bench {
namespace {

using Phrases = std::vector<std::string>;

constexpr std::int32_t kOutput = 4096;
constexpr int kGoalCount = 10'000;

// Runs of two to four words of real prose, or single words of the vocabulary for one in five. The
// prose is not the part that the steps then read.
Phrases make_phrases(int count) {
  const Vocabulary& vocabulary = wide_model().vocabulary();
  const std::vector<Token> prose = make_tokens("text", 150'000);
  std::mt19937 random(count);  // NOLINT(bugprone-random-generator-seed): the same phrases each run
  std::set<std::string> phrases;
  while (std::ssize(phrases) < count) {
    std::string phrase;
    if (random() % 5 == 0) {
      phrase = vocabulary.text(static_cast<Token>(random() % kWide));
    } else {
      const std::size_t first = 20'000 + random() % (prose.size() - 20'010);
      for (const Token token : std::span(prose).subspan(first, 2 + random() % 3))
        phrase += vocabulary.text(token);
      // So that there are enough distinct ones.
      if (count > kGoalCount) phrase += static_cast<char>('a' + random() % 26);
    }
    const auto is_plain = [](char byte) { return byte == ' ' || (byte >= 'A' && byte <= 'z'); };
    if (phrase.size() >= 7 && phrase.size() < 40 && std::ranges::all_of(phrase, is_plain))
      phrases.insert(phrase);
  }
  return {phrases.begin(), phrases.end()};
}

// On a vocabulary that has compiled nothing yet.
double milliseconds_to_compile(const std::string& field) {
  const std::string json = std::string("{").append(field) + '}';
  std::vector<std::string> texts(kWide);
  for (Token token = 0; token < kWide; ++token)
    texts[token] = wide_model().vocabulary().text(token);
  std::vector<double> times;
  for (int round = 0; round < 5; ++round) {
    const Vocabulary fresh(texts, nullptr);
    tools::evict_caches();
    const auto start = std::chrono::steady_clock::now();
    const Request request = Request::from_json(json, kWide, &fresh);
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The median over rounds of 50 steps each, on a row that stays in the cache.
double warm_difference(const tools::Contender& ours, const tools::Contender& plain) {
  constexpr int kSteps = 50;
  const auto microseconds = [](const tools::Contender& contender) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kSteps; ++i) {
      contender.before_step();
      contender.step(0);
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
        .count();
  };
  std::vector<double> differences(41);
  for (double& difference : differences)
    difference = (microseconds(ours) - microseconds(plain)) / kSteps;
  std::ranges::sort(differences);
  return differences[differences.size() / 2];
}

// The history is all output, since that is what phrases and loops are looked for in.
void run_steps(Report& report, const std::string& chain, const std::string& fields, bool can_rewind,
               std::optional<double> goal) {
  const Rows rows = make_rows("real", kWide);
  const Workload plain_load(chain, "text", kOutput);
  const Workload load(chain + ", " + fields, "text", kOutput);
  Tokendraw plain(plain_load, rows);
  Tokendraw ours(load, rows);
  ours.sequence =
      Sequence(load.request, {.capacity = ours.sequence.capacity(), .can_rewind = can_rewind});
  ours.sequence.accept(load.prompt());
  const auto us = report.race({ours.contender(), plain.contender()}, rows.count(), 4);
  const double warm = warm_difference(ours.contender(), plain.contender());
  report.row({number(us[0]), number(us[1]), report.at_most(us[0] - us[1], goal),
              report.at_most(warm, goal)});
}

}  // namespace

void run_steering(Report& report) {
  const auto field_of = [](int count) {
    return R"("banned_strings": )" + nlohmann::json(make_phrases(count)).dump();
  };
  const auto goal_for = [](int count, double goal) {
    return count <= kGoalCount ? std::optional(goal) : std::nullopt;
  };
  report.table("phrases", "Compiling banned strings from JSON, at 262k", {"Milliseconds"});
  for (const int count : {10, 1000, kGoalCount, 50'000}) {
    if (report.wants(std::to_string(count)))
      report.row({report.at_most(milliseconds_to_compile(field_of(count)), goal_for(count, 50))});
  }

  report.table("steering", "Steering by text, at 262k",
               {"Step with it", "Step without", "Added", "Added, in cache"});
  for (const int count : {10, kGoalCount}) {
    for (const bool can_rewind : {true, false}) {
      const std::string name =
          std::to_string(count) + (can_rewind ? "-phrases/rewinding" : "-phrases/ahead");
      if (report.wants(name))
        run_steps(report, kDefaultChain, field_of(count), can_rewind, goal_for(count, 2));
    }
  }
  if (report.wants("10000-phrases/ahead/top_p"))
    run_steps(report, R"("top_p": 0.95)", field_of(kGoalCount), false, 2);
  for (const std::string longest : {"64", "4096"}) {
    const std::string rule = R"({"min_count": 3, "max_pattern_size": )" + longest + "}";
    if (report.wants("loops/" + longest))
      run_steps(report, kDefaultChain, R"("repetition_detection": )" + rule, false, {});
  }
  if (report.wants("phases")) {
    run_steps(
        report, kDefaultChain,
        R"("thinking_end_tags": "</think>", "thinking_budget": 99999, "post_thinking": {"top_k": 5})",
        false, {});
  }
}

}  // namespace tokendraw::bench
