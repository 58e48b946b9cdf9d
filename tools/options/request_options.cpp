#include "options/request_options.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "io/file.h"

namespace tokendraw::tools {
namespace {

using Texts = std::vector<std::string>;

constexpr std::size_t kRequestLimitMib = 16;

// The names that llama.cpp's tools have besides ours.
const std::map<std::string_view, std::string_view> kOtherNames{
    {"seed", "-s"},
    {"temperature", "--temp"},
    {"top_n_sigma", "--top-nsigma"},
    {"typical_p", "--typical"},
    {"dynatemp_exponent", "--dynatemp-exp"},
    {"mirostat_eta", "--mirostat-lr"},
    {"mirostat_tau", "--mirostat-ent"},
    {"samplers", "--sampler-seq,--sampling-seq"},
    {"logit_bias", "-l"},
    {"dry_sequence_breakers", "--dry-sequence-breaker"}};

// Without a request file, these are llama.cpp's.
constexpr const char* kDefaults =
    R"({"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05})";

template <class... Types>
bool is_one_of(const SettingInfo& info) {
  return (std::holds_alternative<Types>(info.default_value) || ...);
}

bool is_list(const SettingInfo& info) {
  using Tokens = std::vector<Token>;
  return is_one_of<Tokens, std::optional<Tokens>, std::vector<Tokens>, std::vector<LogitBias>,
                   std::optional<Texts>, Texts>(info);
}

std::string quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The JSON of the entries that one use of a list's flag gives.
std::string entries_of(const SettingInfo& info, const std::string& text) {
  if (text.starts_with('[') && nlohmann::json::accept(text))
    return text.substr(1, text.rfind(']') - 1);
  if (is_one_of<std::optional<Texts>>(info)) {
    return text == "none" ? "" : quoted(CLI::detail::remove_escaped_characters(text));
  }
  if (is_one_of<Texts>(info)) return quoted(text);
  if (is_one_of<std::vector<LogitBias>>(info)) {
    const std::size_t sign = text.find_first_not_of("0123456789");
    char* end = nullptr;
    const bool has_sign =
        sign > 0 && sign < text.size() && (text[sign] == '+' || text[sign] == '-');
    const double bias = has_sign ? std::strtod(&text[sign], &end) : 0;
    if (!has_sign || *end != '\0')
      throw Error("--logit-bias: expected a form like 15043+1 or 15043-inf, not " + text);
    return "[" + text.substr(0, sign) + "," +
           (std::isfinite(bias) ? nlohmann::json(bias).dump() : quoted(std::to_string(bias))) + "]";
  }
  if (text.find_first_not_of("0123456789, ") != std::string::npos ||
      !nlohmann::json::accept("[" + text + "]"))
    return quoted(text);
  return is_one_of<std::vector<std::vector<Token>>>(info) ? "[" + text + "]" : text;
}

// A single value is read as a request's string is, so that both have the same forms and messages.
std::string json_of(const SettingInfo& info, const Texts& texts) {
  if (!is_list(info)) return quoted(texts.back());
  std::string json;
  for (const std::string& text : texts) {
    const std::string entries = entries_of(info, text);
    json += (json.empty() || entries.empty() ? "" : ",") + entries;
  }
  return "[" + json + "]";
}

}  // namespace

CLI::Option* RequestOptions::add_file_to(CLI::App& command) {
  // Every command that reads a file has this flag, since it decides how the file is read.
  add_flag(command, *std::ranges::find(setting_infos(), "dialect", &SettingInfo::name))
      ->type_name("VALUE");
  return command.add_option("--request", path_, "The sampling settings, as JSON or YAML")
      ->type_name("FILE");
}

CLI::Option* RequestOptions::add_flag(CLI::App& command, const SettingInfo& info) {
  std::string names = "--" + std::string(info.name);
  std::ranges::replace(names, '_', '-');
  if (const auto other = kOtherNames.find(info.name); other != kOtherNames.end())
    names.append(",").append(other->second);
  std::string help(info.help);
  std::erase(help, '`');
  const auto defaults = nlohmann::json::parse(kDefaults);
  if (defaults.contains(info.name)) help += ". Default " + defaults[info.name].dump();
  const auto note = [this, &info](const CLI::results_t& texts) {
    flagged_[info.name] = texts;
    return true;
  };
  return command.add_option(names, note, help)->group("Sampling")->take_all();
}

void RequestOptions::add_flags_to(CLI::App& command) {
  for (const SettingInfo& info : setting_infos()) {
    if (info.name == "dialect") continue;
    CLI::Option* flag = add_flag(command, info)->type_name(is_list(info) ? "ENTRY" : "VALUE");
    if (is_one_of<bool, std::optional<bool>>(info))
      flag->type_name("BOOL")->expected(0, 1)->default_str("true");
  }
}

Settings RequestOptions::edited(Settings settings, const Vocabulary* vocabulary) const {
  // Biases add up, so those of the flags join the file's.
  const std::vector<LogitBias> biases = std::exchange(settings.logit_bias, {});
  for (const SettingInfo& info : setting_infos()) {
    const auto given = flagged_.find(info.name);
    if (given != flagged_.end())
      settings.set_json(info.name, json_of(info, given->second), vocabulary);
  }
  settings.logit_bias.insert(settings.logit_bias.begin(), biases.begin(), biases.end());
  return settings;
}

Settings RequestOptions::base(const Vocabulary* vocabulary) const {
  if (path_) {
    const std::string json = File(*path_).read_all(kRequestLimitMib);
    const auto dialect = flagged_.find("dialect");
    const std::string overrides =
        dialect == flagged_.end() ? "" : R"({"dialect": )" + quoted(dialect->second.back()) + "}";
    return blaming(*path_,
                   [&] { return parse_settings(json, vocabulary, {.overrides = overrides}); });
  }
  // llama.cpp's tools run no cut before mirostat.
  const Settings defaults = parse_settings(kDefaults);
  return edited({}, vocabulary).mirostat != 0 ? Settings{.temperature = defaults.temperature}
                                              : defaults;
}

Request RequestOptions::request(std::int32_t n_vocab, const Vocabulary* vocabulary) const {
  return {edited(base(vocabulary), vocabulary), n_vocab, vocabulary};
}

Unused RequestOptions::unused(const Request& request, bool reports_logprobs) const {
  Unused unused = request.inactive();
  std::erase_if(unused,
                [&](const auto& entry) { return !path_ && !flagged_.contains(entry.setting); });
  if (const Settings& settings = request.settings(); settings.n_probs && !reports_logprobs) {
    const char* const reason = "only the sample command reports log-probabilities";
    unused.push_back({"n_probs", reason});
    if (settings.post_sampling_probs) unused.push_back({"post_sampling_probs", reason});
  }
  for (const std::string& field : request.passed_over()) {
    unused.push_back({field, "only the sampling settings of a request are read"});
  }
  return unused;
}

}  // namespace tokendraw::tools
