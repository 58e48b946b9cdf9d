#include "audit/audit.h"

#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>

#include "commands/commands.h"
#include "io/file.h"

namespace tokendraw::tools {
namespace {

struct AuditOptions {
  std::string subject;
  std::string device = "CPU";
  bool json = false;
  bool summary = false;
  std::optional<std::string> reproductions;
};

void write_reproductions(const audit::Report& report, const std::filesystem::path& folder) {
  for (const auto& [file_name, source] : audit::make_reproductions(report)) {
    File((folder / file_name).string(), "wb").write(source);
  }
}

int run(const AuditOptions& options) {
  llama::log_only_problems();
  const llama::Device device(options.device);
  if (options.reproductions) std::filesystem::create_directories(*options.reproductions);
  const audit::Subject subject = options.subject == "tokendraw" ? audit::tokendraw_subject(device)
                                                                : audit::llama_cpp_subject();
  const audit::Report report = audit::run_audit(subject, device, audit::all_cases());
  if (options.reproductions) write_reproductions(report, *options.reproductions);
  if (options.json) {
    std::cout << audit::json_of(report);
  } else {
    std::cout << (options.summary ? audit::summary_of(report) : audit::text_of(report));
  }
  return report.found_difference() ? kExitFailed : kExitOk;
}

}  // namespace

Run define_audit(CLI::App& command) {
  const auto options = std::make_shared<AuditOptions>();
  command.add_option("subject", options->subject, "Whose samplers to audit")
      ->required()
      ->check(CLI::IsMember({"llama.cpp", "tokendraw"}));
  command
      .add_option("--device", options->device, "The ggml device for the graphs, such as Vulkan0")
      ->type_name("NAME");
  command.add_flag("--json", options->json, "Print every cell, and the reproductions, as JSON");
  command.add_flag("--summary", options->summary, "Print one line")->excludes("--json");
  command
      .add_option("--reproductions", options->reproductions,
                  "Write a C++ program for each kind of difference into this folder")
      ->type_name("DIR");
  return [options] { return run(*options); };
}

}  // namespace tokendraw::tools
