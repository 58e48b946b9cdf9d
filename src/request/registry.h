// Everything that the stages say of themselves, gathered once.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "stages/program.h"

namespace tokendraw {

struct RegisteredStage : StageSpec {
  Stage stage;
  Traits traits;
  // Nothing where its settings leave it off. Throws Error where they do not go together.
  std::optional<Instruction> (*make)(Builder& builder);
};

struct RegisteredSetting : SettingSpec {
  const SettingInfo* info;

  // Calls body(its value in the settings), which may be const.
  template <class MaybeConst, class Body>
  void visit(MaybeConst& settings, Body body) const {
    std::visit(
        [&]<class T>(const T& where) {
          if constexpr (std::is_member_pointer_v<T>) {
            body(settings.*where);
          } else if constexpr (std::is_const_v<MaybeConst>) {
            const auto found = settings.others.find(name);
            body(found != settings.others.end() ? std::get<T>(found->second) : where);
          } else {
            body(std::get<T>(settings.others.try_emplace(std::string(name), where).first->second));
          }
        },
        place);
  }

  // Of Settings. The first alternatives of a place are the members.
  [[nodiscard]] bool is_member() const { return place.index() < std::variant_size_v<SettingValue>; }
  [[nodiscard]] bool is_set(const Settings& settings) const;
};

class Registry {
 public:
  static const Registry& instance();

  // These take any alias or spelling, and give null for an unknown name.
  [[nodiscard]] const RegisteredStage* find_stage(std::string_view name) const;
  [[nodiscard]] const RegisteredSetting* find_setting(std::string_view name) const;

  [[nodiscard]] const RegisteredStage& operator[](Stage stage) const {
    return stages[static_cast<std::size_t>(stage)];
  }

  // Whether the dialect leaves the stage out because mirostat or adaptive-p is on.
  [[nodiscard]] bool is_skipped(Stage stage, const Settings& given) const;

  // Every stage that may run, in order, whether or not its settings turn it on.
  [[nodiscard]] std::vector<Stage> order_of(const Settings& given) const;

  std::vector<RegisteredStage> stages;
  std::vector<RegisteredSetting> settings;
  std::vector<StageInfo> stage_infos;
  std::vector<SettingInfo> setting_infos;
  std::vector<Stage> firsts;
  std::vector<std::vector<Stage>> middles;  // a dialect each

 private:
  Registry();

  void add_settings(const std::vector<SettingSpec>& specs, std::string_view section);
  void append_followers(std::string_view leader, std::size_t dialect);

  std::unordered_map<std::string, std::size_t> setting_by_name_;  // folded
};

inline bool holds(const std::vector<Stage>& stages, Stage stage) {
  return std::ranges::find(stages, stage) != stages.end();
}

// A setting that is a list of texts, for a field that adds to it.
std::vector<std::string>& texts_in(Settings& settings, const std::string& name);

}  // namespace tokendraw
