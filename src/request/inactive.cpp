// Finds the settings that are given and do nothing.
#include "numeric/standard_floats.h"
#include "request/compiled.h"
#include "request/registry.h"

namespace tokendraw {
namespace {

bool is_greedy(const Request& request) {
  return std::ranges::any_of(request.impl().planned, [](const split::PlannedStage& stage) {
    return stage.cut && stage.cut->stage == Stage::top_k && stage.cut->count == 1;
  });
}

// Empty where the setting does something, or says itself that its stage is off.
std::string why_inactive(const RegisteredSetting& setting, const Request& request) {
  const Registry& registry = Registry::instance();
  const Settings& settings = request.settings();
  if (!setting.companion.empty()) {
    const RegisteredSetting& companion = *registry.find_setting(setting.companion);
    const bool is_number = std::holds_alternative<float>(companion.info->default_value);
    if (!companion.is_set(settings))
      return std::string(companion.name) + (is_number ? " is 0" : " is unset");
  }
  if (!setting.replaced_by.empty() && registry.find_setting(setting.replaced_by)->is_set(settings))
    return std::string(setting.replaced_by) + " replaces it";
  if (setting.name == "watermark_key" && is_greedy(request)) return "every draw is greedy";
  if (setting.info->section == "thinking" && setting.name != "thinking_message" &&
      request.impl().markers)
    return "";
  const std::vector<Stage>& readers = setting.info->stages;
  const auto runs = [&](Stage stage) { return std::ranges::count(request.stages(), stage) > 0; };
  if (readers.empty() || std::ranges::any_of(readers, runs)) return "";

  const RegisteredStage& first = registry[readers[0]];
  if (std::ranges::count(first.settings, setting.name, &SettingSpec::name) == 0) {
    return first.traits.edits() ? "" : "no cut that reads it is on";
  }
  if (registry.is_skipped(first.stage, settings)) {
    return std::string(name_of(settings.dialect)) + " skips " + std::string(first.traits.name) +
           " with " + (settings.mirostat != 0 ? "mirostat" : "adaptive-p");
  }
  Builder builder{
      .settings = settings, .has_vocabulary = true, .needs = {.n_vocab = request.n_vocab()}};
  if (first.letter != 0 && first.make(builder))
    return "samplers does not name " + std::string(first.traits.name);
  return std::string(first.requirement);
}

// transformers forces a token that it also suppresses, and Whisper's configs have one.
void find_banned_forced_tokens(const Settings& settings, std::vector<Request::Inactive>& found) {
  const SettingValue forced = settings.get("forced_decoder_ids");
  for (const auto [position, token] : std::get<std::vector<ForcedToken>>(forced)) {
    if (std::ranges::count(settings.logit_bias, LogitBias{token, -kInfinity}) == 0) continue;
    found.push_back({"forced_decoder_ids", "its token " + std::to_string(token) +
                                               " is banned, so put that in the prompt"});
  }
}

}  // namespace

std::vector<Request::Inactive> Request::inactive() const {
  const StandardFloats standard;
  std::vector<Inactive> found;
  for (const std::string& name : settings().overruled) {
    found.push_back({canonical_name(name), "do_sample is false"});
  }
  for (const RegisteredSetting& setting : Registry::instance().settings) {
    if (!setting.is_set(settings())) continue;
    const Request* later = post_thinking();
    const bool serves_later = later != nullptr &&
                              later->settings().get(setting.name) == settings().get(setting.name) &&
                              why_inactive(setting, *later).empty();
    if (std::string reason = why_inactive(setting, *this); !reason.empty() && !serves_later)
      found.push_back({setting.name, std::move(reason)});
  }
  if (const Request* later = post_thinking()) {
    for (const auto& [name, reason] : later->inactive()) {
      if (later->settings().get(name) != settings().get(name))
        found.push_back({"post_thinking", "its " + std::string(name) + " is off: " + reason});
    }
  }
  find_banned_forced_tokens(settings(), found);
  return found;
}

}  // namespace tokendraw
