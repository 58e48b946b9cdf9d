// Finds the settings that are given and do nothing.
#include "numeric/standard_floats.h"
#include "request/compiled.h"
#include "request/fields.h"

namespace tokendraw {
namespace {

using enum Stage;

// Settings that matter only while one of some stages runs.
struct Dependence {
  std::vector<Stage> stages;
  std::vector<std::string_view> settings;
  // Why the stages' own settings can leave them off. Empty where only "off" itself does.
  std::string_view requirement;
};

std::vector<Dependence> dependences() {
  return {
      {{no_repeat_ngram},
       {"no_repeat_ngram_size", "no_repeat_ngram_window", "no_repeat_ngram_exempt_tokens"},
       "no_repeat_ngram needs a size and a window other than 0"},
      {{thinking_budget},
       {"thinking_start_tokens", "thinking_end_tokens"},
       "there is no thinking_budget"},
      {{penalties},
       {"repeat_penalty", "frequency_penalty", "presence_penalty", "repeat_last_n",
        "penalize_prompt"},
       "the penalties need a penalty, and a repeat_last_n other than 0"},
      {{dry},
       {"dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_rule",
        "dry_penalize_prompt", "dry_sequence_breakers", "dry_breaker_ids"},
       "DRY needs a dry_multiplier and a dry_penalty_last_n other than 0, and a dry_base of 1 or "
       "more"},
      {{top_n_sigma}, {"top_n_sigma"}},
      {{top_k}, {"top_k"}},
      {{typical_p}, {"typical_p"}},
      {{top_p}, {"top_p"}},
      {{min_p}, {"min_p"}},
      {{top_h, tail_free, typical_p, top_p, min_p, top_a, epsilon, eta, p_less, xtc},
       {"min_keep"},
       "no cut that reads it is on"},
      {{xtc},
       {"xtc_probability", "xtc_threshold", "xtc_protected_tokens"},
       "XTC needs an xtc_probability above 0, and an xtc_threshold of 0.5 or less"},
      {{temperature}, {"temperature", "dynatemp_range"}},
      {{smoothing}, {"smoothing_curve"}, "smoothing_factor is 0"},
      {{mirostat_1, mirostat_2}, {"mirostat_tau", "mirostat_eta"}, "mirostat is 0"},
      {{adaptive_p},
       {"adaptive_target", "adaptive_decay"},
       "adaptive-p needs an adaptive_target above 0"},
  };
}

bool is_set(const Settings& settings, std::string_view name) {
  const Field& field = *std::ranges::find(kFields, name, &Field::name);
  return std::visit([&](auto member) { return settings.*member != Settings().*member; },
                    field.member);
}

// Whether its own settings turn the stage on, wherever the order puts it.
bool is_on(Stage stage, const Request& request) {
  Builder builder{.settings = request.settings(), .needs = {.n_vocab = request.n_vocab()}};
  return AllStages::any([&](auto type) {
    using S = typename decltype(type)::type;
    return S::kStage == stage && S::make(builder);
  });
}

}  // namespace

std::vector<Request::Inactive> Request::inactive() const {
  const StandardFloats standard;
  std::vector<Inactive> found;
  for (const std::string& name : settings().overruled) {
    found.push_back({canonical_name(name), "do_sample is false"});
  }
  const auto report = [&](std::string_view name, std::string_view reason) {
    if (!reason.empty() && is_set(settings(), name)) found.push_back({name, std::string(reason)});
  };
  const auto runs = [&](Stage stage) { return std::ranges::count(stages(), stage) > 0; };
  for (const auto& [needed, names, requirement] : dependences()) {
    if (std::ranges::any_of(needed, runs)) continue;
    const bool is_unlisted = settings().samplers && needed.size() == 1 && is_on(needed[0], *this);
    const std::string unlisted = "samplers does not name " + std::string(name_of(needed[0]));
    for (const std::string_view name : names) report(name, is_unlisted ? unlisted : requirement);
  }
  if (settings().dynatemp_range == 0) report("dynatemp_exponent", "dynatemp_range is 0");
  if (!settings().n_probs) report("post_sampling_probs", "n_probs is unset");
  return found;
}

}  // namespace tokendraw
