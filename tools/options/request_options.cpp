#include "options/request_options.h"

#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "io/file.h"

namespace tokendraw::tools {
namespace {

constexpr std::size_t kRequestLimitMib = 16;

// Reads a flag's text as a request's field is read, so that both have the same forms and messages.
Settings with_field(const char* name, const std::string& text) {
  const nlohmann::json request{{name, text}};
  return parse_settings(request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

// TOKEN+BIAS or TOKEN-BIAS
LogitBias parse_bias(const std::string& text) {
  LogitBias entry{};
  const auto [sign, error] = std::from_chars(text.data(), text.data() + text.size(), entry.token);
  char* end = nullptr;
  entry.bias = std::strtof(sign, &end);
  if (error != std::errc() || (*sign != '+' && *sign != '-') || *end != '\0') {
    throw Error("--logit-bias: expected a form like 15043+1 or 15043-inf, not " + text);
  }
  return entry;
}

}  // namespace

CLI::Option* RequestOptions::add_file_to(CLI::App& command) {
  return command.add_option("--request", path_, "The sampling settings, as JSON")
      ->type_name("FILE");
}

template <class T, class Edit>
CLI::Option* RequestOptions::add_edit(CLI::App& command, const char* names, const char* help,
                                      Edit edit) {
  const std::string_view setting = canonical_name({names, std::strcspn(names, ",")});
  const auto note = [this, edit, setting](const T& value) {
    flagged_.insert(setting);
    edits_.emplace_back([edit, value](Settings& settings) { edit(settings, value); });
  };
  return command.add_option_function<T>(names, note, help)->group("Sampling")->take_last();
}

template <class T>
void RequestOptions::add_flag(CLI::App& command, const char* names, T Settings::* member,
                              const char* help) {
  add_edit<T>(command, names, help, [member](Settings& s, const T& value) { s.*member = value; });
}

void RequestOptions::add_flags_to(CLI::App& command) {
  using S = Settings;
  const auto flag = [&](const char* names, auto member, const char* help) {
    add_flag(command, names, member, help);
  };
  add_edit<std::string>(command, "-s,--seed", "Default: random", [](S& s, const std::string& seed) {
    s.seed = with_field("seed", seed).seed;
  })->type_name("INT");
  flag("--temp,--temperature", &S::temperature, "Default 0.8; 0 is greedy");
  flag("--top-k", &S::top_k, "Default 40; 0 is off");
  flag("--top-p", &S::top_p, "Default 0.95; 1 is off");
  flag("--min-p", &S::min_p, "Default 0.05; 0 is off");
  flag("--min-keep", &S::min_keep, "The fewest tokens that a threshold keeps");
  flag("--top-nsigma,--top-n-sigma", &S::top_n_sigma, "Off by default");
  flag("--typical,--typical-p", &S::typical_p, "Off by default");
  flag("--xtc-probability", &S::xtc_probability, "Off by default");
  flag("--xtc-threshold", &S::xtc_threshold, "Default 0.1");
  flag("--repeat-last-n", &S::repeat_last_n, "Default 64; -1 is the whole history");
  flag("--repeat-penalty", &S::repeat_penalty, "Off by default");
  flag("--presence-penalty", &S::presence_penalty, "Off by default");
  flag("--frequency-penalty", &S::frequency_penalty, "Off by default");
  flag("--dry-multiplier", &S::dry_multiplier, "Off by default");
  flag("--dry-base", &S::dry_base, "Default 1.75");
  flag("--dry-allowed-length", &S::dry_allowed_length, "Default 2");
  flag("--dry-penalty-last-n", &S::dry_penalty_last_n, "Default -1, the whole history");
  flag("--adaptive-target", &S::adaptive_target, "Off by default");
  flag("--adaptive-decay", &S::adaptive_decay, "Default 0.9");
  flag("--dynatemp-range", &S::dynatemp_range, "Off by default");
  flag("--dynatemp-exp", &S::dynatemp_exponent, "Default 1");
  flag("--mirostat", &S::mirostat, "1 or 2; drops the defaults of top-k, top-p and min-p");
  flag("--mirostat-lr", &S::mirostat_eta, "Default 0.1");
  flag("--mirostat-ent", &S::mirostat_tau, "Default 5");
  command
      .add_flag_callback(
          "--ignore-eos", [this] { edits_.emplace_back([](S& s) { s.ignore_eos = true; }); },
          "Ban the tokens that end the text")
      ->group("Sampling");
  add_list_flags(command);
}

void RequestOptions::add_list_flags(CLI::App& command) {
  using Texts = std::vector<std::string>;
  const auto order = [](Settings& settings, const std::string& names) {
    settings.samplers = with_field("samplers", names).samplers;
  };
  const auto biases = [](Settings& settings, const Texts& texts) {
    for (const std::string& text : texts) settings.logit_bias.push_back(parse_bias(text));
  };
  const auto breakers = [](Settings& settings, const Texts& texts) {
    Texts& list = settings.dry_sequence_breakers.emplace();
    for (const std::string& text : texts) {
      if (text != "none") list.push_back(CLI::detail::remove_escaped_characters(text));
    }
  };
  add_edit<std::string>(command, "--samplers,--sampler-seq,--sampling-seq",
                        "The order of the stages: names split by ';', or letters", order);
  for (CLI::Option* list :
       {add_edit<Texts>(command, "-l,--logit-bias", "TOKEN+BIAS or TOKEN-BIAS; repeat it", biases),
        add_edit<Texts>(command, "--dry-sequence-breaker",
                        "Replaces the default breakers; repeat it, or give none", breakers)}) {
    list->take_all()->allow_extra_args(false);
  }
}

Settings RequestOptions::edited(Settings settings) const {
  for (const auto& edit : edits_) edit(settings);
  // A flag wins over the file's `do_sample: false`.
  std::erase_if(settings.overruled,
                [&](const std::string& name) { return flagged_.contains(name); });
  return settings;
}

Settings RequestOptions::base(const Vocabulary* vocabulary) const {
  if (path_) {
    const std::string json = File(*path_).read_all(kRequestLimitMib);
    return blaming(*path_, [&] { return parse_settings(json, vocabulary); });
  }
  if (edited({}).mirostat != 0) return {.temperature = 0.8};
  return {.temperature = 0.8, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F};
}

Request RequestOptions::request(std::int32_t n_vocab, const Vocabulary* vocabulary) const {
  return {edited(base(vocabulary)), n_vocab, vocabulary};
}

Unused RequestOptions::unused(const Request& request, bool reports_logprobs) const {
  Unused unused = request.inactive();
  for (const std::string_view has_default : {"temperature", "top_k", "top_p", "min_p"}) {
    if (path_ || flagged_.contains(has_default)) continue;
    std::erase_if(unused, [&](const auto& entry) { return entry.setting == has_default; });
  }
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
