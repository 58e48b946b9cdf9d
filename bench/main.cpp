#include <CLI/CLI.hpp>
#include <iostream>

#include "suites.h"

int main(int argc, char** argv) {
  using namespace tokendraw::bench;
  CLI::App app("Times tokendraw beside llama.cpp, and prints each goal beside its measurement.");
  ReportOptions options;
  app.add_option("filter", options.filter,
                 "A regular expression for the cases to run, such as chains/262k/top_p");
  app.add_flag("--list", options.list_only, "Print the names of the cases");
  app.add_option("--seconds", options.seconds, "The time to spend on a case");
  app.add_option("--write", options.docs,
                 "Run the tables that this folder's benchmarks.md names, and update it")
      ->check(CLI::ExistingDirectory)
      ->excludes("--list");
  CLI11_PARSE(app, argc, argv);

  try {
    Report report(options);
    run_recorded(report);
    run_chains(report);
    run_history(report);
    run_dry(report);
    run_logprobs(report);
    run_steering(report);
    run_start_up(report);
    run_hostile_rows(report);
    run_worst_inputs(report);
    run_wide(report);
    run_llama_cpp(report);
    run_head(report);
    run_verification(report);
    run_acceptance(report);
    run_unchanged_text(report);
    report.finish();
  } catch (const std::exception& error) {
    std::cerr << "tokendraw-bench: " << error.what() << '\n';
    return 2;
  }
}
