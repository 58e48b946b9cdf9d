#include <iostream>
#include <memory>

#include "commands/commands.h"
#include "commands/with_llama.h"
#include "io/text.h"
#include "options/case_options.h"
#include "options/engine_options.h"
#include "timing/one_read.h"

namespace tokendraw::tools {
namespace {

struct BenchOptions {
  CaseOptions inputs;
  SamplerOptions engine;
  double seconds = 1;
  bool json = false;
};

// The time of a failed row means nothing, and llama.cpp may abort on it.
bool all_rows_sample(Sampler& sampler, Sequence& sequence, const Rows& rows) {
  for (std::size_t row = 0; row < rows.count(); ++row) {
    const Status status = sampler.draw(sequence, rows[row]).status;
    if (status == Status::ok) continue;
    std::cerr << "tokendraw: row " << row << " failed: " << name_of(status) << '\n';
    return false;
  }
  return true;
}

void print(const std::vector<double>& times, const Sampler& sampler, bool json,
           const Unused& unused) {
  const bool has_rival = times.size() > 2;
  if (json) {
    const std::string line =
        format(R"({"tokendraw_us": %.3f, "llama_cpp_us": %s, "one_read_us": %.3f})", times[0],
               has_rival ? format("%.3f", times[2]).c_str() : "null", times[1]);
    std::cout << with_unused(line, unused) << '\n';
    return;
  }
  std::cout << format("tokendraw  %10.2f µs  ", times[0]) << sampler.simd() << '\n'
            << (has_rival ? format("llama.cpp  %10.2f µs  %.1f times as long\n", times[2],
                                   times[2] / times[0])
                          : "llama.cpp  lacks a stage of this request, or is not in this build\n")
            << format("one read   %10.2f µs\n", times[1]);
}

int bench(const BenchOptions& options) {
  Case inputs = options.inputs.load();
  const Request& request = inputs.request();
  Sampler sampler(request.n_vocab(), options.engine);
  warn_of(inputs.unused);
  if (!all_rows_sample(sampler, inputs.start, inputs.rows)) return kExitFailed;

  Sequence sequence = inputs.start;
  std::uint64_t seed = sequence.seed();
  std::vector<Contender> contenders{
      {.step = [&](std::size_t row) { sampler.sample(sequence, inputs.rows[row]); },
       .before_step =
           [&] {
             sequence = inputs.start;
             sequence.set_seed(seed++);
           },
       .rows = &inputs.rows},
      one_read(inputs.rows, request.n_vocab())};
  if (const auto rival = llama_cpp_contender(inputs)) contenders.push_back(*rival);
  print(race(contenders, {.rows = inputs.rows.count(), .seconds = options.seconds}), sampler,
        options.json, inputs.unused);
  return kExitOk;
}

}  // namespace

Run define_bench(CLI::App& command) {
  const auto options = std::make_shared<BenchOptions>();
  options->inputs.add_to(command);
  add_simd_option(command, options->engine);
  command.add_option("--seconds", options->seconds, "How long to measure; default 1")
      ->check(CLI::Range(0.0, 3600.0));
  command.add_flag("--json", options->json, "Print one line of JSON");
  return [options] { return bench(*options); };
}

}  // namespace tokendraw::tools
