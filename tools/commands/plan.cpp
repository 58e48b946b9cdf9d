#include "tokendraw/plan.h"

#include <iostream>
#include <map>
#include <memory>
#include <sstream>

#include "commands/commands.h"
#include "commands/with_llama.h"
#include "io/text.h"
#include "options/engine_options.h"
#include "options/model_options.h"
#include "options/request_options.h"

namespace tokendraw::tools {
namespace {

struct PlanOptions {
  std::optional<std::int32_t> n_vocab;
  ModelChoice model;
  RequestOptions request;
  Workload workload;
  std::string role = "target";
  std::int32_t batch = 2048;
  std::optional<std::string> budget;
  bool json = false;
};

struct Answer {
  Plan plan;
  std::size_t batch_sized_bytes = 0;
  std::optional<std::size_t> budget;
  std::int32_t most_sequences = 0;
};

std::size_t parse_size(const std::string& text) {
  static const std::map<std::string, double> kUnits{
      {"", 1},         {"b", 1},        {"kb", 1e3},     {"mb", 1e6},    {"gb", 1e9},
      {"tb", 1e12},    {"k", 0x1p10},   {"m", 0x1p20},   {"g", 0x1p30},  {"t", 0x1p40},
      {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  char* rest = nullptr;
  const double number = std::strtod(text.c_str(), &rest);
  const auto unit = kUnits.find(CLI::detail::to_lower(CLI::detail::trim_copy(rest)));
  if (rest == text.c_str() || unit == kUnits.end() || !(number >= 0) ||
      number * unit->second >= 0x1p63) {
    throw Error("--budget: expected a size like 4096, 64MiB or 1.5GB, not " + text);
  }
  return static_cast<std::size_t>(number * unit->second);
}

Request request_for(const PlanOptions& options) {
  if (!options.n_vocab && !options.model.given()) throw Error("give --n-vocab or -m");
  const auto model = options.model.given() ? load_model_info(options.model) : nullptr;
  const Vocabulary* vocabulary = model ? &model->vocabulary() : nullptr;
  return options.request.request(options.n_vocab ? *options.n_vocab : model->vocabulary().size(),
                                 vocabulary);
}

Unused unused_by(const PlanOptions& options, const Request& request) {
  const Workload& workload = options.workload;
  Unused unused = options.request.unused(request);
  if (!workload.sampler.simd.empty() && workload.sampler.backend == Backend::cpu) {
    unused.push_back({"--simd", "every vector target needs the same memory"});
  }
  list_unused(workload.sampler, unused);
  const bool is_block = workload.verification == Verification::block;
  if (is_block && workload.draft_length == 0) unused.push_back({"--verify", "--draft is 0"});
  if (workload.set_size != Workload().set_size && !(is_block && workload.draft_length > 0)) {
    unused.push_back({"--set-size", "only --verify block with a --draft has sets"});
  }
  return unused;
}

Answer answer_for(const PlanOptions& options, const Request& request) {
  Workload workload = options.workload;
  workload.role = options.role == "draft" ? Role::draft : Role::target;
  Answer answer{plan_memory(request, workload),
                2 * sizeof(float) * request.n_vocab() * options.batch};
  if (!options.budget) return answer;
  answer.budget = workload.budget = parse_size(*options.budget);
  answer.most_sequences = most_sequences(request, workload, *answer.budget);
  try {
    plan_memory(request, workload);
  } catch (const Error& over_budget) {
    throw Error(over_budget.what() + format("; sequences that fit: %d", answer.most_sequences));
  }
  return answer;
}

std::string as_json(const Answer& answer) {
  std::ostringstream line;
  const Plan& plan = answer.plan;
  const char* const sizes = R"("host_bytes": %zu, "device_bytes": %zu)";
  line << R"({"outputs": )" << plan.outputs << R"(, "parts": {)";
  for (const Plan::Part& part : plan.parts) {
    line << (&part == plan.parts.data() ? "\"" : ", \"") << part.name << "\": {"
         << format(sizes, part.host_bytes, part.device_bytes) << '}';
  }
  line << "}, " << format(sizes, plan.host_bytes, plan.device_bytes)
       << format(R"(, "total_bytes": %zu, "batch_sized_bytes": %zu, "most_sequences": )",
                 plan.total_bytes(), answer.batch_sized_bytes)
       << (answer.budget ? std::to_string(answer.most_sequences) : "null") << "}\n";
  return line.str();
}

void print_text(const Answer& answer, std::int32_t batch) {
  const Plan& plan = answer.plan;
  const auto total = [](const char* name, std::size_t bytes) {
    return format("%-18s %12zu  (%.2f MiB)", name, bytes, static_cast<double>(bytes) / 0x1p20);
  };
  std::cout << format("%-18s %12s %12s\n", "part", "host", "device");
  for (const Plan::Part& part : plan.parts) {
    std::cout << format("%-18s %12zu %12zu\n", std::string(part.name).c_str(), part.host_bytes,
                        part.device_bytes);
  }
  std::cout << '\n'
            << total("total_bytes", plan.total_bytes()) << " for " << plan.outputs
            << (plan.outputs == 1 ? " output\n" : " outputs\n")
            << total("batch_sized_bytes", answer.batch_sized_bytes) << " for a batch of " << batch
            << '\n';
  if (!answer.budget) return;
  std::cout << format("%-18s %12d  in %zu bytes\n", "most_sequences", answer.most_sequences,
                      *answer.budget);
}

}  // namespace

Run define_plan(CLI::App& command) {
  const auto options = std::make_shared<PlanOptions>();
  Workload& workload = options->workload;
  const auto count = [&](const char* name, auto& value, const char* help, int least, int most) {
    command.add_option(name, value, help)->check(CLI::Range(least, most));
  };
  count("--n-vocab", options->n_vocab, "Tokens in the vocabulary", 1, kMaxVocabulary);
  options->model.add_to(command, "A model, for its vocabulary");
  count("--sequences", workload.sequences, "Default 1", 1, kMaxSequences);
  command.add_option("--role", options->role, "Default target")
      ->check(CLI::IsMember({"draft", "target"}));
  count("--batch", options->batch, "The engine's batch, to compare with; default 2048", 1, 1 << 30);
  count("--draft", workload.draft_length, "Tokens in a draft; default 0", 0, kMaxDraft);
  add_verification_option(command, workload.verification);
  count("--set-size", workload.set_size, "Entries in a draft set, for block; default 256", 1,
        kMaxVocabulary);
  count("--context", workload.context, "History for each sequence; default 4096", 1, kMaxHistory);
  add_engine_options(command, workload.sampler);
  options->request.add_file_to(command);
  command.add_option("--budget", options->budget, "Host and device together, such as 64MiB")
      ->type_name("SIZE");
  command.add_flag("--json", options->json, "Print one JSON object");
  return [options] {
    const Request request = request_for(*options);
    const Answer answer = answer_for(*options, request);
    const Unused unused = unused_by(*options, request);
    warn_of(unused);
    if (options->json) {
      std::cout << with_unused(as_json(answer), unused);
    } else {
      print_text(answer, options->batch);
    }
    return kExitOk;
  };
}

}  // namespace tokendraw::tools
