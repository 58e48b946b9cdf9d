#include "request/registry.h"

#include "request/document.h"
#include "request/names.h"

namespace tokendraw {
namespace {

// The settings that belong to no one stage, by their sections of the manual.
std::vector<SettingSpec> order_settings() {
  return {{.name = "dialect",
           .place = &Settings::dialect,
           .help = "`llama.cpp`, `vllm`, `transformers`, `koboldcpp` or `text-generation-webui`: "
                   "the default order, what the penalties count, and a preset's units"},
          {.name = "samplers",
           .place = &Settings::samplers,
           .help = "The order, as an array of stage names, as `\"top_k;temperature\"`, or as "
                   "llama.cpp's letters, `\"kt\"`"},
          {.name = "seed",
           .place = &Settings::seed,
           .help = "Any 64-bit integer. Unset, -1 or 4294967295: each sequence picks its own",
           .aliases = {"sampler_seed"}}};
}

std::vector<SettingSpec> cut_settings() {
  return {{.name = "min_keep",
           .place = &Settings::min_keep,
           .help = "Keeps at least this many in each cut but `top_k` and `top_n_sigma`. It revives "
                   "no banned token",
           .range = kNotNegative,
           .aliases = {"min_tokens_to_keep"}}};
}

std::vector<SettingSpec> reporting_settings() {
  return {{.name = "n_probs",
           .place = &Settings::n_probs,
           .help = "How many of the likeliest tokens to report. -1 is all",
           .range = kFromMinusOne,
           .aliases = {"top_logprobs", "top_logprobs_num"}},
          {.name = "post_sampling_probs",
           .place = &Settings::post_sampling_probs,
           .help = "Report the final distribution instead of the raw one",
           .companion = "n_probs"}};
}

std::vector<SettingSpec> phase_settings() {
  return {{.name = "post_thinking",
           .place = Overrides(),
           .help = "An object of settings that take over whenever the thinking has ended"}};
}

std::vector<SettingSpec> watermark_settings() {
  return {{.name = "watermark_key",
           .place = std::optional<std::uint64_t>(),
           .help = "Marks the text, so that `detect` finds it with the same key. A 64-bit integer, "
                   "or any text",
           .is_secret = true},
          {.name = "watermark_delay",
           .place = 0,
           .help = "Draws this many tokens of output with the seed before the mark starts, so that "
                   "answers to one prompt differ",
           .range = kNotNegative,
           .companion = "watermark_key"}};
}

// Tries each type that has the stage's name.
template <class Described>
std::optional<Instruction> make_instruction(Builder& builder) {
  std::optional<Instruction> made;
  any_stage(AllStages(), [&](auto type) {
    using S = typename decltype(type)::type;
    if constexpr (S::kTraits.name == Described::kTraits.name) {
      if (const auto stage = S::make(builder)) made.emplace(*stage);
    }
    return made.has_value();
  });
  return made;
}

SettingValue default_of(const SettingSpec& spec) {
  return std::visit(
      []<class T>(const T& where) -> SettingValue {
        if constexpr (std::is_member_pointer_v<T>) {
          return Settings().*where;
        } else {
          return where;
        }
      },
      spec.place);
}

}  // namespace

bool RegisteredSetting::is_set(const Settings& settings) const {
  bool differs = false;
  visit(settings,
        [&]<class T>(const T& value) { differs = value != std::get<T>(info->default_value); });
  return differs;
}

const Registry& Registry::instance() {
  // It is never destroyed, since other threads may still draw while the process exits.
  static const Registry& registry = *new Registry;
  return registry;
}

Registry::Registry() : middles(std::size(kDialects)) {
  add_settings(order_settings(), "order");
  any_stage(AllStages(), [&](auto type) {
    using S = typename decltype(type)::type;
    if constexpr (requires { S::describe(); }) {
      const auto stage = static_cast<Stage>(stages.size());
      stages.push_back({S::describe(), stage, S::kTraits, make_instruction<S>});
      stage_infos.push_back({stage, S::kTraits.name, S::kTraits.effect, stages.back().position});
      add_settings(stages.back().settings, stages.back().section);
    }
    return false;
  });
  add_settings(cut_settings(), "cuts");
  add_settings(phase_settings(), "thinking");
  add_settings(reporting_settings(), "reporting");
  add_settings(watermark_settings(), "watermark");

  for (const RegisteredStage& stage : stages) {
    const auto read_by_it = [&](std::string_view name) {
      setting_infos[setting_by_name_.at(folded(name))].stages.push_back(stage.stage);
    };
    for (const SettingSpec& spec : stage.settings) read_by_it(spec.name);
    std::ranges::for_each(stage.also_reads, read_by_it);
    if (stage.position != Position::first) continue;
    firsts.insert(stage.after.empty()
                      ? firsts.end()
                      : std::ranges::find(firsts, find_stage(stage.after[0])->stage) + 1,
                  stage.stage);
  }
  for (std::size_t i = 0; i < settings.size(); ++i) settings[i].info = &setting_infos[i];
  for (std::size_t dialect = 0; dialect < middles.size(); ++dialect) append_followers("", dialect);
}

void Registry::add_settings(const std::vector<SettingSpec>& specs, std::string_view section) {
  for (const SettingSpec& spec : specs) {
    setting_by_name_.emplace(folded(spec.name), settings.size());
    for (const std::string_view alias : spec.aliases)
      setting_by_name_.emplace(folded(alias), settings.size());
    settings.push_back({spec, nullptr});
    setting_infos.push_back({spec.name,
                             spec.aliases,
                             default_of(spec),
                             spec.range,
                             spec.help,
                             section,
                             {},
                             spec.turns_on,
                             spec.is_secret});
  }
}

// Where two stages follow the same one, the newer comes first, so it lands just where it asked to.
void Registry::append_followers(std::string_view leader, std::size_t dialect) {
  for (std::size_t i = stages.size(); i-- > 0;) {
    const RegisteredStage& stage = stages[i];
    const auto& after = stage.after;
    const std::string_view follows =
        after.empty() ? "" : after[dialect < after.size() ? dialect : 0];
    if (stage.position != Position::middle || follows != leader) continue;
    middles[dialect].push_back(stage.stage);
    append_followers(stage.traits.name, dialect);
  }
}

const RegisteredStage* Registry::find_stage(std::string_view name) const {
  const auto matches = [wanted = folded(name)](std::string_view known) {
    return folded(known) == wanted;
  };
  for (const RegisteredStage& stage : stages) {
    if (matches(stage.traits.name) || std::ranges::any_of(stage.aliases, matches)) return &stage;
  }
  return nullptr;
}

const RegisteredSetting* Registry::find_setting(std::string_view name) const {
  const auto found = setting_by_name_.find(folded(name));
  return found != setting_by_name_.end() ? &settings[found->second] : nullptr;
}

bool Registry::is_skipped(Stage stage, const Settings& given) const {
  if ((*this)[stage].position != Position::middle) return false;
  if (given.dialect == Dialect::koboldcpp) {
    const Effect effect = (*this)[stage].traits.effect;
    return given.mirostat != 0 && (effect == Effect::prefix_cut || effect == Effect::other_cut);
  }
  const bool learns = given.mirostat != 0 || given.adaptive_target > 0;
  if (given.dialect != Dialect::text_generation_webui || !learns) return false;
  if (!given.samplers) return stage == Stage::xtc;
  // There those stages leave one token, so whatever is listed after them has nothing to do.
  const Stage learner = given.mirostat == 0   ? Stage::adaptive_p
                        : given.mirostat == 1 ? Stage::mirostat_1
                                              : Stage::mirostat_2;
  const auto place = std::ranges::find(*given.samplers, stage);
  return place != given.samplers->end() && std::ranges::find(*given.samplers, learner) < place;
}

std::vector<Stage> Registry::order_of(const Settings& given) const {
  const std::vector<Stage>& by_default = middles[static_cast<std::size_t>(given.dialect)];
  std::vector<Stage> order = given.samplers.value_or(by_default);
  if (given.samplers) {
    // A stage that llama.cpp's list cannot name is not dropped for being left out: it follows the
    // nearest stage that runs before it in the dialect's order.
    std::erase_if(order, [&](Stage stage) { return (*this)[stage].position != Position::middle; });
    auto place = order.begin();
    for (const Stage stage : by_default) {
      if (const auto listed = std::ranges::find(order, stage); listed != order.end()) {
        place = listed + 1;
      } else if ((*this)[stage].letter == 0) {
        place = order.insert(place, stage) + 1;
      }
    }
  }
  std::erase_if(order, [&](Stage stage) { return is_skipped(stage, given); });
  order.insert(order.begin(), firsts.begin(), firsts.end());
  for (const RegisteredStage& stage : stages) {
    const bool may_run =
        !given.samplers || stage.letter == 0 || holds(*given.samplers, stage.stage);
    if (stage.position == Position::last && may_run) order.push_back(stage.stage);
  }
  return order;
}

std::vector<std::string>& texts_in(Settings& settings, const std::string& name) {
  using Texts = std::vector<std::string>;
  return std::get<Texts>(settings.others.try_emplace(name, Texts()).first->second);
}

std::span<const StageInfo> stage_infos() { return Registry::instance().stage_infos; }
std::span<const SettingInfo> setting_infos() { return Registry::instance().setting_infos; }

std::span<const Stage> default_order(Dialect dialect) {
  return Registry::instance().middles.at(static_cast<std::size_t>(dialect));
}

std::string_view name_of(Stage stage) {
  return static_cast<std::size_t>(stage) < stage_infos().size() ? info_of(stage).name : "unknown";
}

Stage stage_named(std::string_view name) {
  if (const RegisteredStage* stage = Registry::instance().find_stage(name)) return stage->stage;
  std::vector<std::string_view> known;
  for (const StageInfo& stage : stage_infos()) known.push_back(stage.name);
  refuse("samplers", "tokendraw has no " + shown(name) + suggestion(name, known));
}

}  // namespace tokendraw
