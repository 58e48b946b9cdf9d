// The requests and prompts that cost a shared server the most, within the limits.
#include <algorithm>
#include <numeric>
#include <random>

#include "inputs.h"
#include "suites.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::bench {
namespace {

using Tokens = std::vector<Token>;

// The first step after a prompt is loaded, and a step after one more token of it.
void time_steps(Report& report, const Settings& settings, const Tokens& history, double goal) {
  const Request request(settings, kWide);
  const std::vector<float> logits(kWide);
  Sampler sampler(kWide);
  Sequence sequence(request);
  const auto draw = [&](std::size_t) {
    if (sampler.draw(sequence, logits).status != Status::ok) throw Error("the draw failed");
  };
  const auto load = [&] {
    sequence = Sequence(request);
    sequence.accept_prompt(std::span(history).first(history.size() - 1));
  };
  const auto advance = [&] {
    load();
    draw(0);
    sequence.accept(history.back());
  };
  const auto us = report.race({{draw, load}, {draw, advance}});
  report.row({number(us[0]), report.at_most(us[1], goal)});
}

// Every position starts every breaker, and none is ever complete.
void time_long_breakers(Report& report, DryRule rule, int count) {
  Settings settings{.dry_multiplier = 0.8F, .dry_base = 1.0001F, .dry_rule = rule};
  for (Token last = 0; last < count; ++last)
    settings.dry_breaker_ids.emplace_back(255, 5).push_back(100 + last);
  Tokens history(4090, 5);
  for (std::size_t at = 500; at < history.size(); at += 1000) history[at] = 6;
  time_steps(report, settings, history, 1000);
}

// The ids that a table with Knuth's multiplicative hash would crowd together, or random ones.
void time_distinct_ids(Report& report, bool collide) {
  Tokens ids(kWide);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::sort(ids, {},
                    [](Token id) { return static_cast<std::uint32_t>(id + 1) * 0x9E3779B1U; });
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  if (!collide) std::ranges::shuffle(ids, random);
  ids.resize(32'768);
  std::ranges::shuffle(ids, random);
  time_steps(report, {.dry_multiplier = 0.8F, .dry_allowed_length = 0}, ids, 1000);
}

void time_bad_words(Report& report) {
  Settings settings;
  for (Token last = 0; last < 4096; ++last)
    settings.bad_words_ids.emplace_back(255, 5).push_back(last);
  time_steps(report, settings, Tokens(4090, 5), 1000);
}

// Each string starts with "e", which thousands of tokens end with.
void time_string_breakers(Report& report) {
  Settings settings{.dry_multiplier = 0.8F};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto invent = [&] {
    for (std::string& text : settings.dry_sequence_breakers.emplace(256, "e")) {
      while (text.size() < 8) text += static_cast<char>('a' + random() % 26);
    }
  };
  const auto make = [&](std::size_t) {
    const Request request(settings, kWide, &wide_model().vocabulary());
  };
  report.row({report.at_most(report.race({{make, invent}})[0] / 1000, 100)});
}

void time_huge_list(Report& report, const std::string& field, const std::string& item) {
  std::string json = "{\"" + field + "\":[" + item;
  while (json.size() < 16'000'000) json.append(",").append(item);
  json += "]}";
  const auto read = [&](std::size_t) {
    try {
      Request::from_json(json, kWide);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("more than") == std::string_view::npos) throw;
    }
  };
  report.row({number(report.race({{read}})[0] / 1000)});
}

}  // namespace

void run_worst_inputs(Report& report) {
  report.table("worst-steps", "The worst histories and breakers, at 262k",
               {"First step", "Next step"});
  if (report.wants("mlxcel/100-long-breakers")) time_long_breakers(report, DryRule::mlxcel, 100);
  if (report.wants("mlxcel/4000-long-breakers")) time_long_breakers(report, DryRule::mlxcel, 4000);
  if (report.wants("llama.cpp/1000-long-breakers"))
    time_long_breakers(report, DryRule::llama_cpp, 1000);
  if (report.wants("32k-colliding-ids")) time_distinct_ids(report, true);
  if (report.wants("32k-random-ids")) time_distinct_ids(report, false);
  if (report.wants("4096-long-bad-words")) time_bad_words(report);

  report.table("worst-requests", "Reading or refusing the worst requests, at 262k",
               {"Milliseconds"});
  if (report.wants("256-string-breakers")) time_string_breakers(report);
  if (report.wants("16MB-of-bad-words")) time_huge_list(report, "bad_words", "[1]");
  if (report.wants("16MB-of-biases")) time_huge_list(report, "logit_bias", "[1,2]");
  if (report.wants("16MB-of-messages"))
    time_huge_list(report, "messages", R"({"role":"user","content":"a"})");
}

}  // namespace tokendraw::bench
