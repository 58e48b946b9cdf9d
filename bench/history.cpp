// The default chain with stages that read the history, and what it costs to start such a sequence.
#include "checks.h"
#include "suites.h"
#include "timing/one_read.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t k128k = 1 << 17;

const std::string kPenalties =
    R"(, "repeat_penalty": 1.1, "frequency_penalty": 0.05, "presence_penalty": 0.1)"
    R"(, "repeat_last_n": 4096)";
const std::string kDry = R"(, "dry_multiplier": 0.8)";

struct HistoryCase {
  std::string name;
  std::string fields;
  std::string kind;
  std::int32_t length;
  double goal;
  std::optional<double> most_reads{};
};

void run_case(Report& report, const HistoryCase& test, const std::string& shape) {
  const Workload workload(kDefaultChain + test.fields, test.kind, test.length);
  // The likeliest tokens are those of the recent history, so the edits fall where they matter.
  const Rows rows = make_rows(shape, kWide, workload.prompt().last(1024));
  Tokendraw ours(workload, rows);
  LlamaCpp theirs(workload, rows);
  check_against(ours, theirs);
  const auto us = report.race({ours.contender(), theirs.contender(), tools::one_read(rows, kWide)},
                              rows.count());
  report.row({number(us[0]), number(us[1]), report.times_faster(us[1] / us[0], test.goal),
              report.at_most(us[0] / us[2], test.most_reads)});
}

// The first draw is timed too, to show any work that loading puts off until then.
void run_prompt(Report& report, const std::string& fields, const std::string& kind) {
  const Workload workload(kDefaultChain + fields, kind, k128k);
  const Rows rows = make_rows("peaked", kWide, workload.prompt().last(1024));
  Tokendraw ours(workload, rows);
  LlamaCpp theirs(workload, rows);
  check_against(ours, theirs);
  const auto load_ours = [&](std::size_t) {
    ours.sequence = Sequence(workload.request, {.capacity = k128k + 1});
    ours.sequence.accept_prompt(workload.prompt());
  };
  const auto load_theirs = [&](std::size_t) { theirs.chain.restart(workload.prompt()); };
  const auto us =
      report.race({{load_ours},
                   {load_theirs},
                   {[&](std::size_t row) { ours.draw(row); }, [&] { load_ours(0); }, &rows}});
  report.row({number(us[0]), number(us[1]), report.times_faster(us[1] / us[0], 1), number(us[2])});
}

void run_breakers(Report& report) {
  const tools::Model& model = wide_model();
  const Settings settings{.dry_multiplier = 0.8F};
  const Request request(settings, kWide, &model.vocabulary());
  const Rows rows = make_rows("flat", kWide);
  Vocabulary unseen = model.vocabulary();
  const auto us = report.race(
      {{[&](std::size_t) { const Request first(settings, kWide, &unseen); },
        [&] { unseen = llama::make_vocabulary(model.vocab()); }},
       {[&](std::size_t) { const Request second(settings, kWide, &model.vocabulary()); }},
       {[&](std::size_t) { tools::LlamaCppChain::make(request, 4096, model.vocab()); }},
       tools::one_read(rows, kWide)});
  report.row({number(us[0]), number(us[1]), number(us[2]), report.at_most(us[1] / us[3], 1)});
}

}  // namespace

void run_history(Report& report) {
  report.table("history", "The default chain with a history, at 262k",
               {"tokendraw", "llama.cpp", "Times faster", "Times one read"});
  for (const HistoryCase& test : {HistoryCase{"penalties-4k", kPenalties, "text", 4096, 40},
                                  {"dry-text-16k", kDry, "text", 1 << 14, 20},
                                  {"dry-text-32k", kDry, "text", 1 << 15, 20, 2},
                                  {"dry-text-128k", kDry, "text", k128k, 25},
                                  {"dry-period3-128k", kDry, "period3", k128k, 25}}) {
    for (const std::string shape : {"real", "peaked"}) {
      if (report.wants(test.name + "/" + shape)) run_case(report, test, shape);
    }
  }
}

void run_start_up(Report& report) {
  report.table("prompt", "Making a sequence and loading a 128k prompt",
               {"tokendraw", "llama.cpp", "Times faster", "tokendraw's first draw"});
  if (report.wants("default/text")) run_prompt(report, "", "text");
  if (report.wants("penalties/text")) run_prompt(report, kPenalties, "text");
  if (report.wants("dry/text")) run_prompt(report, kDry, "text");
  if (report.wants("dry/period3")) run_prompt(report, kDry, "period3");

  report.table("breakers", "Making a request with DRY's four string breakers",
               {"First request", "Second request", "llama.cpp", "Times one read, second request"});
  if (report.wants("262k")) run_breakers(report);
}

}  // namespace tokendraw::bench
