#include "request/orders.h"

#include <algorithm>

#include "request/foreign_fields.h"
#include "request/names.h"
#include "request/registry.h"

namespace tokendraw {
namespace {

using Stages = std::vector<Stage>;

Stages kobold_order(const Value& value, const Settings& settings) {
  using enum Stage;
  const Stages by_number[] = {{top_k},     {top_a},     {top_p, min_p},
                              {tail_free}, {typical_p}, {temperature, smoothing, top_n_sigma},
                              {penalties}};
  Stages order{dry};
  for (const Value& item : value.items()) {
    const auto number = item.as<std::int32_t>();
    if (number < 0 || number >= std::ssize(by_number)) item.refuse("a number from 0 to 6");
    order.insert(order.end(), by_number[number].begin(), by_number[number].end());
  }
  // koboldcpp would skip these, and `samplers` cannot.
  if ((settings.top_a != 0 && !holds(order, top_a)) ||
      (settings.tfs_z != 1 && !holds(order, tail_free)) ||
      (settings.smoothing_factor != 0 && !holds(order, smoothing))) {
    value.refuse("a place for each of top_a, tfs and smoothing_factor that is set");
  }
  // With mirostat it penalises first, whatever the list says.
  if (settings.mirostat != 0 && std::erase(order, penalties) > 0)
    order.insert(order.begin() + 1, penalties);
  order.push_back(xtc);
  if (settings.adaptive_target > 0) order.push_back(adaptive_p);
  return order;
}

struct WebuiSampler {
  std::string_view name;
  std::optional<Stage> stage;  // none where its place does not matter to this request
};

// In the order in which text-generation-webui runs those that a list leaves out.
std::vector<WebuiSampler> webui_samplers(const Settings& s) {
  using enum Stage;
  const auto only_if = [](bool matters, Stage stage) {
    return matters ? std::optional(stage) : std::nullopt;
  };
  const bool subtracts = s.presence_penalty != 0 || s.frequency_penalty != 0;
  return {{"no_repeat_ngram"},
          {"encoder_repetition_penalty"},
          {"temperature", only_if(s.dynatemp_range == 0, temperature)},
          {"top_k", top_k},
          {"top_p", top_p},
          {"min_p", min_p},
          {"typical_p", typical_p},
          {"epsilon_cutoff", epsilon},
          {"eta_cutoff", eta},
          {"dry", dry},
          {"repetition_penalty", only_if(s.repeat_penalty != 1 || !subtracts, penalties)},
          {"presence_penalty", only_if(s.presence_penalty != 0, penalties)},
          {"frequency_penalty", only_if(s.frequency_penalty != 0, penalties)},
          {"tfs", tail_free},
          {"top_a", top_a},
          {"top_n_sigma", top_n_sigma},
          {"adaptive_p", only_if(s.adaptive_target > 0, adaptive_p)},
          {"xtc", xtc},
          {"dynamic_temperature", only_if(s.dynatemp_range != 0, temperature)},
          {"quadratic_sampling", smoothing},
          {"mirostat", only_if(s.mirostat != 0, s.mirostat == 1 ? mirostat_1 : mirostat_2)}};
}

Stages webui_order(const Value& value, const Settings& settings) {
  std::vector<WebuiSampler> samplers = webui_samplers(settings);
  std::vector<std::string_view> known;
  known.reserve(samplers.size());
  for (const WebuiSampler& sampler : samplers) known.push_back(sampler.name);
  std::vector<std::string_view> listed;
  if (value.json().is_string()) {
    listed = pieces_of(value.text(), ",\n");
  } else {
    for (const Value& item : value.items()) listed.emplace_back(item.text());
  }
  for (const std::string_view name : listed) {
    if (std::ranges::count(known, name) == 0)
      refuse(value.field(), "tokendraw has no " + shown(name) + suggestion(name, known));
  }
  std::ranges::stable_sort(samplers, {}, [&](const WebuiSampler& sampler) {
    const auto place = std::ranges::find(listed, sampler.name);
    return place == listed.end() ? -1 : place - listed.begin();
  });

  Stages order;
  for (const auto& [name, stage] : samplers) {
    if (!stage || (!order.empty() && order.back() == *stage)) continue;
    if (holds(order, *stage))
      refuse(value.field(), "tokendraw runs the three penalties together, so list them together");
    order.push_back(*stage);
  }
  return order;
}

// A preset that is older than a sampler does not list it, and does not mean it to be off.
void add_unlisted(Stages& order, const Settings& settings) {
  auto place = order.begin();
  for (const Stage stage : default_order(Dialect::llama_cpp)) {
    const auto listed = std::ranges::find(order, stage);
    place = (listed != order.end() ? listed : order.insert(place, stage)) + 1;
  }
  std::erase(order, Stage::adaptive_p);
  if (settings.adaptive_target > 0) order.push_back(Stage::adaptive_p);
}

void place_temperature(bool is_last, Settings& settings) {
  const bool is_webui = settings.dialect == Dialect::text_generation_webui;
  const bool comes_late =
      settings.dialect == Dialect::llama_cpp || settings.dialect == Dialect::koboldcpp;
  if (is_last == comes_late) return;
  if (!settings.samplers) {
    const std::span by_default = default_order(settings.dialect);
    Stages& order = settings.samplers.emplace(by_default.begin(), by_default.end());
    // In text-generation-webui's own list they come just before XTC.
    const Stage mirostat = settings.mirostat == 1 ? Stage::mirostat_1 : Stage::mirostat_2;
    if (settings.adaptive_target > 0 || settings.mirostat != 0) {
      order.insert(std::ranges::find(order, Stage::xtc),
                   settings.mirostat != 0 ? mirostat : Stage::adaptive_p);
    }
  }
  Stages& order = *settings.samplers;
  std::erase(order, Stage::temperature);
  std::erase(order, Stage::smoothing);
  const auto place =
      !is_last   ? std::ranges::find_if(
                       order, [](Stage s) { return !Registry::instance()[s].traits.edits(); })
      : is_webui ? order.end()
                 : std::ranges::find(order, Stage::xtc);
  order.insert(place, {Stage::temperature, Stage::smoothing});
}

std::string_view list_of(Dialect dialect) {
  switch (dialect) {
    case Dialect::llama_cpp:
      return "samplers";
    case Dialect::koboldcpp:
      return "sampler_order";
    case Dialect::text_generation_webui:
      return "sampler_priority";
    default:
      return "";
  }
}

}  // namespace

void read_order(const GivenFields& given, Settings& settings) {
  const bool has_several = given.n_orders() > 1;
  std::string_view chosen;
  for (const std::string_view name : kOrderFields) {
    const Value* value = given.find(name);
    if (value == nullptr) continue;
    if (has_several && name != list_of(settings.dialect)) {
      settings.passed_over.emplace_back(name);
    } else if (name == "samplers" || !value->is_empty()) {
      chosen = name;
    }
  }
  if (chosen != "samplers") settings.samplers.reset();
  if (chosen == "samplers" && has_several && settings.samplers)
    add_unlisted(*settings.samplers, settings);
  if (chosen == "sampler_order") settings.samplers = kobold_order(*given.find(chosen), settings);
  if (chosen == "sampler_priority") settings.samplers = webui_order(*given.find(chosen), settings);

  const Value* is_last = given.find("temperature_last");
  if (is_last == nullptr) return;
  if (chosen == "samplers" || chosen == "sampler_order") {
    settings.passed_over.emplace_back(is_last->field());
  } else {
    place_temperature(is_last->as<bool>(), settings);
  }
}

}  // namespace tokendraw
