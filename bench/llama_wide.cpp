// The adapter, the drop-in and the graph on inputs that nothing was tuned to.
#include <algorithm>
#include <functional>

#include "io/text.h"
#include "llama_routes.h"

namespace tokendraw::bench {
namespace {

struct Case {
  std::string name;
  std::string fields;
  std::int32_t n_vocab = kWide;
  std::int32_t history = 0;  // of text, in the vocabulary of kWide tokens

  [[nodiscard]] Workload workload() const {
    return history > 0 ? Workload(fields, "text", history) : Workload(fields, n_vocab);
  }
};

std::string with_biases(int count) {
  std::string fields = kDefaultChain + R"(, "logit_bias": [)";
  for (int i = 0; i < count; ++i) fields += tools::format("%s[%d, 0.5]", i > 0 ? ", " : "", 25 * i);
  return fields + "]";
}

const std::string kLongPenalties = kWithPenalties + R"(, "repeat_last_n": -1)";
const std::string kWithDry = kDefaultChain + R"(, "dry_multiplier": 0.8)";

std::vector<Case> step_cases() {
  std::vector<Case> cases;
  for (const std::int32_t n_vocab : {256, 4096, 32'000, 2'000'000}) {
    const std::string size = tools::format("/%d", n_vocab);
    cases.push_back({"default" + size, kDefaultChain, n_vocab});
    cases.push_back({"penalties" + size, kWithPenalties, n_vocab});
    cases.push_back({"top_k-off" + size, kWithoutTopK, n_vocab});
    cases.push_back({"temperature" + size, R"("temperature": 0.8)", n_vocab});
  }
  cases.insert(cases.end(), {{"greedy", R"("top_k": 40, "temperature": 0)"},
                             {"top_k-200", R"("top_k": 200)"},
                             {"top_k-1000", R"("top_k": 1000)"},
                             {"top_k-50000", R"("top_k": 50000)"},
                             {"typical_p", R"("typical_p": 0.9)"},
                             {"top_n_sigma", R"("top_n_sigma": 1)"},
                             {"xtc", R"("min_p": 0.02, "xtc_probability": 0.5)"},
                             {"mirostat_2", R"("mirostat": 2)"},
                             {"biases-100", with_biases(100)},
                             {"biases-10000", with_biases(10'000)},
                             {"penalties/history-128k", kLongPenalties, kWide, 1 << 17},
                             {"dry/history-128k", kWithDry, kWide, 1 << 17}});
  return cases;
}

// The slower of ours is judged.
void report_times(Report& report, bool with_dropin,
                  const std::function<tools::Contender(Maker)>& contender_of) {
  std::vector contenders{contender_of(Maker::adapter), contender_of(Maker::llama_cpp)};
  if (with_dropin) contenders.insert(contenders.begin() + 1, contender_of(Maker::dropin));
  const std::vector<double> us = report.race(contenders);
  std::vector<std::string> cells;
  std::ranges::transform(us, std::back_inserter(cells), number);
  cells.push_back(report.times_faster(us.back() / *std::max_element(us.begin(), us.end() - 1), 1));
  report.row(cells);
}

// The drop-in builds the adapter's graph, but only once it has seen a model.
void run_steps(Report& report, const llama::Device* device) {
  for (const Case& each : step_cases()) {
    if (!report.wants(each.name)) continue;
    const Workload workload = each.workload();
    const Rows rows = make_rows("peaked", each.n_vocab, workload.prompt());
    std::vector<std::unique_ptr<Route>> routes;
    report_times(report, device == nullptr, [&](Maker maker) {
      Route& route = *routes.emplace_back(
          std::make_unique<Route>(make_chain(maker, workload), workload, rows, device));
      if (maker != Maker::llama_cpp) route.check();
      return route.contender();
    });
  }
}

void run_chain_requests(Report& report) {
  const Case cases[] = {{"default/32000", kDefaultChain, 32'000},
                        {"default", kDefaultChain},
                        {"biases-10000", with_biases(10'000)},
                        {"default/history-4k", kDefaultChain, kWide, 4096},
                        {"default/history-128k", kDefaultChain, kWide, 1 << 17},
                        {"penalties/history-128k", kLongPenalties, kWide, 1 << 17},
                        {"dry/history-128k", kWithDry, kWide, 1 << 17}};
  for (const bool clones : {false, true}) {
    for (const Case& each : cases) {
      if (!report.wants((clones ? "clone/" : "make/") + each.name)) continue;
      const Workload workload = each.workload();
      const Rows rows = make_rows("peaked", each.n_vocab, workload.prompt());
      report_times(report, true, [&](Maker maker) -> tools::Contender {
        const auto first = std::make_shared<Route>(make_chain(maker, workload), workload, rows);
        first->contender().step(0);
        return {.step =
                    [&, maker, first](std::size_t row) {
                      const auto chain =
                          clones ? clone_chain(maker, first->chain()) : make_chain(maker, workload);
                      draw_from_array(chain.get(), rows, row);
                    },
                .rows = &rows};
      });
    }
  }
}

}  // namespace

void run_llama_cpp_wide(Report& report) {
  const std::vector<std::string> columns{"Adapter", "Drop-in", "llama.cpp", "Times faster"};
  report.table("arrays", "A step on llama.cpp's candidate array, on other inputs", columns);
  run_steps(report, nullptr);
  const llama::Device cpu;
  report.table("backend-sampling", "The same with backend sampling on ggml's CPU device",
               {"Adapter", "llama.cpp", "Times faster"});
  run_steps(report, &cpu);
  report.table("chain-requests", "A new chain or a clone, its prompt and its first token", columns);
  run_chain_requests(report);
}

}  // namespace tokendraw::bench
