#include "request/origin.h"

#include "tokendraw/schema.h"

namespace tokendraw {
namespace {

struct Telltale {
  std::string_view name;
  Origin origin;
};

// Fields that only one of these programs has.
constexpr Telltale kTelltales[] = {
    {"transformers_version", Origin::transformers},
    {"_from_model_config", Origin::transformers},
    {"sampler_order", Origin::koboldcpp},
    {"max_context_length", Origin::koboldcpp},
    {"use_default_badwordsids", Origin::koboldcpp},
    {"genkey", Origin::koboldcpp},
    {"sampler_priority", Origin::webui},
    {"auto_max_new_tokens", Origin::webui},
    {"penalty_range", Origin::tabby},
    {"repetition_range", Origin::tabby},
    {"repetition_decay", Origin::tabby},
    {"dry_range", Origin::tabby},
    {"temp_exponent", Origin::tabby},
    {"sampling_params", Origin::sglang},
};

// Fields that others have too, or that may be added to any request. They count where none of the
// above is there.
constexpr Telltale kHints[] = {
    {"rep_pen_slope", Origin::koboldcpp},
    {"dynamic_temperature", Origin::webui},
    {"repetition_penalty_range", Origin::webui},
};

[[noreturn]] void ask_for_dialect(const std::string& doubt, std::string_view choices) {
  throw Error("dialect: " + doubt +
              "; choose with --dialect or \"dialect\": " + std::string(choices));
}

Origin marked_by(std::span<const Telltale> telltales, const GivenFields& given,
                 const Settings& settings) {
  const Telltale* first = nullptr;
  for (const Telltale& telltale : telltales) {
    if (!given.names.contains(telltale.name)) continue;
    if (first == nullptr) first = &telltale;
    if (given.has("dialect")) {
      if (dialect_of(telltale.origin) == settings.dialect) return telltale.origin;
    } else if (first->origin != telltale.origin) {
      ask_for_dialect(std::string(first->name) + " and " + std::string(telltale.name) +
                          " belong to different programs",
                      std::string(name_of(dialect_of(first->origin))) + " or " +
                          std::string(name_of(dialect_of(telltale.origin))));
    }
  }
  return first != nullptr ? first->origin : Origin::unmarked;
}

// For a request that has no dialect and no telltale.
Origin origin_by_values(const GivenFields& given, const Settings& s) {
  const bool penalises =
      s.repeat_penalty != 1 || s.frequency_penalty != 0 || s.presence_penalty != 0;
  if (given.names.contains("rep_pen_range") && s.repeat_last_n == 0 && penalises) {
    ask_for_dialect("a rep_pen_range of 0 is off, one token or the whole history",
                    "llama.cpp, koboldcpp or text-generation-webui");
  }
  if (!given.has("temperature_last") || given.has("samplers")) return Origin::unmarked;
  // TabbyAPI and text-generation-webui both have that field, and agree but for these.
  if (s.xtc_probability != 0 || s.epsilon_cutoff != 0 || s.eta_cutoff != 0 ||
      (penalises && !s.repeat_last_n)) {
    ask_for_dialect(
        "temperature_last is a field of two programs that read this request differently",
        "text-generation-webui, or transformers for TabbyAPI");
  }
  return Origin::tabby;
}

}  // namespace

Origin origin_of(const GivenFields& given, const Settings& settings) {
  if (given.had_several_orders || given.names.contains("rep_pen_size")) return Origin::sillytavern;
  Origin origin = marked_by(kTelltales, given, settings);
  if (origin == Origin::unmarked) origin = marked_by(kHints, given, settings);
  if (origin != Origin::unmarked || given.has("dialect")) return origin;
  return given.is_yaml ? Origin::webui : origin_by_values(given, settings);
}

Dialect dialect_of(Origin origin) {
  switch (origin) {
    case Origin::unmarked:
      return Dialect::llama_cpp;
    case Origin::koboldcpp:
      return Dialect::koboldcpp;
    case Origin::webui:
      return Dialect::text_generation_webui;
    case Origin::sillytavern:
      ask_for_dialect("a SillyTavern preset means something else to each engine",
                      "llama.cpp, koboldcpp, text-generation-webui, vllm or transformers");
    default:
      return Dialect::transformers;
  }
}

}  // namespace tokendraw
