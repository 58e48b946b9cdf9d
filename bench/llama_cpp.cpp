// tokendraw inside llama.cpp: the drop-in, the graph and the server.
#include <cstdio>
#include <memory>
#include <sstream>

#include "llama_routes.h"
#include "stock/chain.h"
#include "suites.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::bench {
namespace {

// The numbers on the first line that the command prints.
template <std::size_t kCount>
std::array<double, kCount> numbers_from(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the build and this file wrote all of it
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command.c_str(), "r"), pclose);
  char line[128] = {};
  const bool has_line = output && std::fgets(line, sizeof line, output.get()) != nullptr;
  std::istringstream text(line);
  std::array<double, kCount> numbers{};
  for (double& each : numbers) text >> each;
  if (!has_line || !text) throw Error("this command failed: " + command);
  return numbers;
}

void run_loop_case(Report& report, const std::string& fields, const std::string& shape,
                   double goal) {
  const auto [ours, theirs, read] =
      numbers_from<3>(TOKENDRAW_LOOP_BENCH " '" + fields + "' " + shape + " " +
                      std::to_string(report.seconds_for_a_case()));
  report.row(
      {number(ours), number(theirs), number(read), report.times_faster(theirs / ours, goal)});
}

void run_array_case(Report& report, const std::string& fields, const std::string& shape,
                    double goal) {
  const Workload workload(fields, kWide);
  const Rows rows = make_rows(shape, kWide);
  Route ours(make_chain(Maker::dropin, workload), workload, rows);
  Route theirs(make_chain(Maker::llama_cpp, workload), workload, rows);
  ours.check();
  const auto fill = [&](std::size_t row) { draw_from_array(nullptr, rows, row); };
  const auto us = report.race({ours.contender(), theirs.contender(), {.step = fill, .rows = &rows}},
                              rows.count());
  report.row(
      {number(us[0]), number(us[1]), number(us[2]), report.times_faster(us[1] / us[0], goal)});
}

void run_graph_case(Report& report, const llama::Device& device, bool own_operator,
                    std::optional<double> goal) {
  const Workload workload(kDefaultChain, kWide);
  const Rows rows = make_rows("real", kWide);
  Route ours(llama::make_sampler(workload.request, {.own_operator = own_operator}), workload, rows,
             &device);
  Route theirs(llama::make_stock_chain(workload.request), workload, rows, &device);
  Route on_host(llama::make_stock_chain(workload.request), workload, rows);
  ours.check();
  const auto us = report.race({ours.contender(), theirs.contender(), on_host.contender()});
  report.row(
      {number(us[0]), number(us[1]), number(us[2]), report.times_faster(us[1] / us[0], goal)});
}

void run_server_case(Report& report, int slots, const std::string& fields) {
  const auto [theirs, ours] =
      numbers_from<2>(TOKENDRAW_SERVER_BENCH " " + std::to_string(slots) + " '{" + fields + "}'");
  report.row({number(ours), number(theirs), report.times_faster(ours / theirs, std::nullopt)});
}

void run_dropin_cases(Report& report, decltype(&run_array_case) run_case, double default_goal) {
  const std::tuple<std::string, std::string, double> cases[] = {
      {"default", kDefaultChain, default_goal}, {"penalties", kWithPenalties, 4},
      {"top_k-off", kWithoutTopK, 5},           {"top_p", R"("top_p": 0.95)", 1},
      {"min_p", R"("min_p": 0.05)", 1},         {"temperature", R"("temperature": 0.8)", 1},
      {"draw-only", R"("temperature": 1)", 1},  {"top_k-1", R"("top_k": 1)", 1}};
  for (const auto& [name, fields, goal] : cases) {
    for (const char* shape : {"real", "peaked", "flat"}) {
      if (report.wants(name + "/" + shape)) run_case(report, fields, shape, goal);
    }
  }
  for (const std::string shape : {"ascending", "constant", "ties", "masked"}) {
    if (report.wants("default/" + shape)) run_case(report, kDefaultChain, shape, 1);
  }
}

void run_dropin(Report& report) {
  if (sizeof(TOKENDRAW_LOOP_BENCH) > 1) {
    report.table("drop-in",
                 "The drop-in at 262k, in the sampling loop of llama-server and llama-cli",
                 {"tokendraw", "llama.cpp", "One read", "Times faster"});
    run_dropin_cases(report, run_loop_case, 4);
  }
  report.table("drop-in-array",
               "The drop-in at 262k, in a program that fills its own candidate array",
               {"tokendraw", "llama.cpp", "The filling alone", "Times faster"});
  run_dropin_cases(report, run_array_case, 1.1);
}

void run_graphs(Report& report) {
  report.table("graph", "The default chain in a ggml graph at 262k, with the host's share",
               {"tokendraw", "llama.cpp's graph", "llama.cpp with no graph", "Times faster"});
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
  report.table("server", "llama-server on distilgpt2 (50k tokens), in tokens per second",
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
  run_graphs(report);
  if (!has_dropin()) return;
  run_dropin(report);
  run_llama_cpp_wide(report);
  run_server(report);
}

}  // namespace tokendraw::bench
