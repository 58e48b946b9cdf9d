#include "options/engine_options.h"

#include <map>

namespace tokendraw::tools {

void add_simd_option(CLI::App& command, SamplerOptions& options) {
  command.add_option("--simd", options.simd, "Force a vector target, such as avx2 or portable")
      ->type_name("NAME");
}

void add_engine_options(CLI::App& command, SamplerOptions& options, bool* ggml) {
  std::map<std::string, Backend> backends{
      {"cpu", Backend::cpu}, {"cuda", Backend::cuda}, {"cuda-emulated", Backend::cuda_emulated}};
  if (ggml != nullptr) backends["ggml"] = Backend::cpu;
  const auto choose = [&options, ggml, backends](const std::string& name) {
    options.backend = backends.at(name);
    if (ggml != nullptr) *ggml = name == "ggml";
  };
  add_simd_option(command, options);
  command.add_option_function<std::string>("--backend", choose, "Where the stages run")
      ->transform(CLI::IsMember(backends, CLI::ignore_case));
  command.add_option("--threads", options.threads, "Threads that share the rows")
      ->check(CLI::Range(1, kMostThreads));
}

void add_risk_option(CLI::App& command, std::optional<double>& risk) {
  const auto choose = [&risk](double value) {
    if (!(value >= 0 && value < 1)) throw Error("--head-risk: it must be at least 0, and below 1");
    risk = value;
  };
  command.add_option_function<double>(
      "--head-risk", choose,
      "Turns the head on, and lets a step differ with this chance, such as 1e-9");
}

CLI::Option* add_verification_option(CLI::App& command, Verification& verification) {
  const auto choose = [&verification](const std::string& name) {
    verification = name == "block" ? Verification::block : Verification::shared_noise;
  };
  return command
      .add_option_function<std::string>("--verify", choose,
                                        "How drafts are verified; default shared-noise")
      ->check(CLI::IsMember({"shared-noise", "block"}));
}

void list_unused(const SamplerOptions& options, Unused& unused) {
  if (options.backend == Backend::cpu) return;
  if (!options.simd.empty()) unused.push_back({"--simd", "the back end is not the CPU"});
  if (options.threads > 1) unused.push_back({"--threads", "the back end is not the CPU"});
}

}  // namespace tokendraw::tools
