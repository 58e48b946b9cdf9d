// tokendraw inside llama.cpp: the drop-in, the graph and the server.
#include <dlfcn.h>

#include <cstdio>
#include <memory>

#include "device/device.h"
#include "llama_compat.h"
#include "steppers.h"
#include "stock/chain.h"
#include "suites.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kWindow = 64;

// The drop-in's definition of one of llama.cpp's functions.
void* find_in_dropin(const char* name) {
  static void* const library = dlopen(TOKENDRAW_DROPIN, RTLD_LAZY);
  if (library == nullptr) throw Error(dlerror());
  return dlsym(library, name);
}
#define DROPIN(name) reinterpret_cast<decltype(&(name))>(find_in_dropin(#name))

// The chain that llama.cpp's tools build, through the constructors that `tokendraw exec` preloads.
llama_sampler_ptr dropin_chain(const Settings& s) {
  llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  for (llama_sampler* member :
       {llama::call_penalties(DROPIN(llama_sampler_init_penalties), kWide, kWindow,
                              s.repeat_penalty, s.frequency_penalty, s.presence_penalty),
        DROPIN(llama_sampler_init_top_n_sigma)(-1), DROPIN(llama_sampler_init_top_k)(s.top_k),
        DROPIN(llama_sampler_init_typical)(1, 0), DROPIN(llama_sampler_init_top_p)(s.top_p, 0),
        DROPIN(llama_sampler_init_min_p)(s.min_p, 0), DROPIN(llama_sampler_init_xtc)(0, 0.1F, 0, 1),
        DROPIN(llama_sampler_init_temp_ext)(static_cast<float>(s.temperature), 0, 1),
        DROPIN(llama_sampler_init_dist)(1)}) {
    DROPIN(llama_sampler_chain_add)(chain.get(), member);
  }
  return chain;
}

std::span<const float> row_of(const Rows& rows, std::size_t row) {
  return {rows.data<float>(row), rows.width()};
}

Token selected(const llama_token_data_array& array) { return array.data[array.selected].id; }

// Before they are timed, our routes must draw the tokens that the engine draws.
void check_tokens(const Workload& workload, const Rows& rows,
                  const std::function<Token(std::size_t)>& step) {
  Tokendraw engine(workload, rows);
  for (std::size_t row = 0; row < rows.count(); ++row) {
    const Token token = engine.draw(row).token;
    if (step(row) != token) throw Error("a route through llama.cpp drew another token");
    engine.sequence.accept(token);
  }
}

void run_dropin_case(Report& report, const std::string& fields, const std::string& shape,
                     double goal) {
  const Workload workload(fields, kWide);
  const Rows rows = make_rows(shape, kWide);
  const llama_sampler_ptr ours = dropin_chain(workload.request.settings());
  const llama_sampler_ptr theirs = llama::make_stock_chain(workload.request);
  std::vector<llama_token_data> candidates;
  const auto step_of = [&](llama_sampler* chain) {
    return [&, chain](std::size_t row) {
      llama_token_data_array array = llama::fill_candidates(row_of(rows, row), candidates);
      llama_sampler_apply(chain, &array);
      llama_sampler_accept(chain, selected(array));
      return selected(array);
    };
  };
  check_tokens(workload, rows, step_of(ours.get()));
  const auto fill = [&](std::size_t row) { llama::fill_candidates(row_of(rows, row), candidates); };
  const auto us =
      report.race({{step_of(ours.get())}, {step_of(theirs.get())}, {fill}}, rows.count());
  report.row({number(us[0]), number(us[1]), number(us[2]), report.at_least(us[1] / us[0], goal)});
}

void run_graph_case(Report& report, const llama::Device& device, bool own_operator,
                    std::optional<double> goal) {
  const Workload workload(kDefaultChain, kWide);
  const Rows rows = make_rows("real", kWide);
  const llama_sampler_ptr our_chain =
      llama::make_sampler(workload.request, {.own_operator = own_operator});
  const llama_sampler_ptr their_chain = llama::make_stock_chain(workload.request);
  llama::GraphRunner ours(device, our_chain.get(), kWide);
  llama::GraphRunner theirs(device, their_chain.get(), kWide);
  const auto step = [](llama::GraphRunner& runner, llama_sampler* chain) {
    const Token token = selected(runner.apply());
    llama_sampler_accept(chain, token);
    return token;
  };
  check_tokens(workload, rows, [&](std::size_t row) {
    ours.upload(row_of(rows, row));
    return step(ours, our_chain.get());
  });
  // A model leaves its row on the device, and neither graph writes to it.
  ours.upload(row_of(rows, 0));
  theirs.upload(row_of(rows, 0));
  const auto us = report.race({{[&](std::size_t) { step(ours, our_chain.get()); }},
                               {[&](std::size_t) { step(theirs, their_chain.get()); }}});
  report.row({number(us[0]), number(us[1]), report.at_least(us[1] / us[0], goal)});
}

void run_server_case(Report& report, int slots, const std::string& fields) {
  const std::string command =
      TOKENDRAW_SERVER_BENCH " " + std::to_string(slots) + " '{" + fields + "}'";
  // NOLINTNEXTLINE(bugprone-command-processor): the build and this file wrote all of it
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command.c_str(), "r"), pclose);
  char line[128] = {};
  if (!output || std::fgets(line, sizeof line, output.get()) == nullptr) {
    throw Error("the server benchmark failed");
  }
  char* rest = nullptr;
  const double theirs = std::strtod(line, &rest);
  const double ours = std::strtod(rest, nullptr);
  report.row({number(ours), number(theirs), report.at_least(ours / theirs, std::nullopt)});
}

const std::string kWithoutTopK = R"("top_k": 0, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8)";
const std::string kWithPenalties = kDefaultChain + R"(, "repeat_penalty": 1.1)";

void run_dropin(Report& report) {
  report.table("drop-in", "The drop-in at 262k, with the host's filling of its candidate array",
               {"tokendraw", "llama.cpp", "The filling alone", "Times faster"});
  const std::tuple<std::string, std::string, double> cases[] = {
      {"default", kDefaultChain, 1.1},         {"penalties", kWithPenalties, 4},
      {"top_k-off", kWithoutTopK, 5},          {"top_p", R"("top_p": 0.95)", 1},
      {"min_p", R"("min_p": 0.05)", 1},        {"temperature", R"("temperature": 0.8)", 1},
      {"draw-only", R"("temperature": 1)", 1}, {"top_k-1", R"("top_k": 1)", 1}};
  for (const auto& [name, fields, goal] : cases) {
    for (const char* shape : {"real", "peaked", "flat"}) {
      if (report.wants(name + "/" + shape)) run_dropin_case(report, fields, shape, goal);
    }
  }
  for (const std::string shape : {"ascending", "constant", "ties", "masked"}) {
    if (report.wants("default/" + shape)) run_dropin_case(report, kDefaultChain, shape, 1);
  }
}

void run_graphs(Report& report) {
  report.table("graph", "The default chain in a ggml graph at 262k, with the host's share",
               {"tokendraw", "llama.cpp's graph", "Times faster"});
  if (report.wants("CPU")) run_graph_case(report, llama::Device(), true, 1);
  if (report.wants("CPU/without-own-operator")) {
    run_graph_case(report, llama::Device(), false, std::nullopt);
  }
  for (const std::string& name : llama::Device::names()) {
    const llama::Device device(name);
    if (device.is_gpu() && report.wants(name)) run_graph_case(report, device, false, 1);
  }
}

void run_server(Report& report) {
  report.table("server", "llama-server on SmolLM2-135M (49k tokens), in tokens per second",
               {"Drop-in", "llama.cpp", "Times faster"});
  const std::pair<std::string, std::string> cases[] = {
      {"default", kDefaultChain},
      {"top_k-off", kWithoutTopK},
      {"backend-sampling", kDefaultChain + R"(, "backend_sampling": true)"}};
  for (const auto& [name, fields] : cases) {
    for (const int slots : {1, 8}) {
      if (report.wants(name + "/slots-" + std::to_string(slots))) {
        run_server_case(report, slots, fields);
      }
    }
  }
}

}  // namespace

void run_llama_cpp(Report& report) {
  llama::log_only_problems();
  constexpr bool kHasDropIn = sizeof(TOKENDRAW_DROPIN) > 1;
  if (kHasDropIn) run_dropin(report);
  run_graphs(report);
  if (kHasDropIn) run_server(report);
}

}  // namespace tokendraw::bench
