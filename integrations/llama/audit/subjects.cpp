// The two things that can be audited.
#include "audit/audit.h"
#include "audit/source_text.h"
#include "llama_compat.h"
#include "stock/chain.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::audit {
namespace {

constexpr std::uint32_t kSeed = 1;

llama_sampler_ptr stock_chain(const Case& item) {
  llama_sampler_ptr chain = llama::make_stock_chain(item.request(), {.draws = false});
  if (item.ending != Ending::none) {
    llama_sampler_chain_add(chain.get(), item.ending == Ending::greedy
                                             ? llama_sampler_init_greedy()
                                             : llama_sampler_init_dist(kSeed));
  }
  return chain;
}

// What follows "llama_sampler_init_" for a stage that the cases use.
std::string stock_call(Stage stage, const Request& request) {
  const Settings& s = request.settings();
  const std::string n_vocab = literal(request.n_vocab());
  switch (stage) {
    case Stage::logit_bias:
      return "logit_bias(" + n_vocab + ", std::size(bias), bias)";
    case Stage::penalties:
      return "penalties(" + (llama::kPenaltiesTakeVocabSize ? n_vocab + ", 64, " : "64, ") +
             list_of(std::vector{s.repeat_penalty, s.frequency_penalty, s.presence_penalty}) + ")";
    case Stage::dry:
      return std::string(llama::kDryTakesContextSize ? "dry(nullptr, 4096, " : "dry(nullptr, ") +
             list_of(std::vector{s.dry_multiplier, s.dry_base}) + ", " +
             list_of(std::vector{s.dry_allowed_length, s.dry_penalty_last_n}) + ", nullptr, 0)";
    case Stage::top_k:
      return "top_k(" + literal(s.top_k) + ")";
    case Stage::top_p:
      return "top_p(" + literal(s.top_p) + ", " + literal(s.min_keep) + ")";
    case Stage::min_p:
      return "min_p(" + literal(s.min_p) + ", " + literal(s.min_keep) + ")";
    case Stage::temperature:
      return "temp_ext(" + literal(static_cast<float>(s.temperature)) + ", " +
             list_of(std::vector{s.dynatemp_range, s.dynatemp_exponent}) + ")";
    default:
      throw Error("audit: no case may use " + std::string(tokendraw::name_of(stage)));
  }
}

std::string stock_source(const Case& item) {
  const Request request = item.request();
  std::string source = "  auto* chain = llama_sampler_chain_init({});\n";
  const auto add = [&](const std::string& call) {
    source += "  llama_sampler_chain_add(chain, llama_sampler_init_" + call + ");\n";
  };
  if (!request.settings().logit_bias.empty()) {
    source += "  const llama_logit_bias bias[] = {";
    for (const auto [token, bias] : request.settings().logit_bias) {
      source += "{" + literal(token) + ", " + literal(bias) + "}, ";
    }
    source += "};\n";
  }
  for (const Stage stage : request.stages()) add(stock_call(stage, request));
  if (item.ending == Ending::greedy) add("greedy()");
  if (item.ending == Ending::draw) add("dist(" + std::to_string(kSeed) + ")");
  return source + "  return chain;\n";
}

// Every tokendraw chain ends with a draw, so greedy is a temperature of 0.
std::string our_request(const Case& item) {
  if (item.ending != Ending::greedy) return item.settings;
  return R"({"temperature": 0)" + (item.settings == "{}" ? "}" : ", " + item.settings.substr(1));
}

// `assignment` is the C++ that makes `options` out of the defaults.
Route our_route(std::string name, const llama::AdapterOptions& options,
                const std::string& assignment, bool on_device = false) {
  const auto make_chain = [options](const Case& item) {
    return llama::make_sampler(Request::from_json(our_request(item), item.row.size()), options);
  };
  const auto source = [assignment](const Case& item) {
    return "  using namespace tokendraw;\n  llama::AdapterOptions options;\n" +
           (assignment.empty() ? "" : "  options." + assignment + ";\n") +
           "  const char* request = R\"(" + our_request(item) + ")\";\n" +
           "  return llama::make_sampler(Request::from_json(request, " + literal(item.row.size()) +
           "), options).release();\n";
  };
  return {std::move(name), make_chain, source, on_device};
}

bool runs_here(Backend backend) {
  try {
    const Sampler sampler(1, {.backend = backend});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Subject llama_cpp_subject() {
  return {
      "llama.cpp",
      {{"apply", stock_chain, stock_source}, {"backend_apply", stock_chain, stock_source, true}},
      "llama.h",
      "-lllama"};
}

Subject tokendraw_subject(const llama::Device& device) {
  std::vector<Route> routes{
      our_route("cpu", {}, ""),
      our_route("ggml", {.own_operator = false}, "own_operator = false", true),
      our_route("cpu-portable", {.sampler = {.simd = "portable"}}, "sampler.simd = \"portable\""),
  };
  if (device.is_cpu()) routes.push_back(our_route("ggml-own-operator", {}, "", true));
  for (const auto& [name, backend] :
       {std::pair{"cuda_emulated", Backend::cuda_emulated}, std::pair{"cuda", Backend::cuda}}) {
    if (!runs_here(backend)) continue;
    routes.push_back(our_route(name, {.sampler = {.backend = backend}},
                               std::string("sampler.backend = Backend::") + name));
  }
  return {"tokendraw", routes, "tokendraw/llama.hpp", "-ltokendraw-llama -ltokendraw -lllama"};
}

}  // namespace tokendraw::audit
