#include "request/stage_names.h"

#include <algorithm>
#include <array>

#include "request/document.h"
#include "request/names.h"

namespace tokendraw {
namespace {

struct StageName {
  Stage stage;
  std::array<std::string_view, 4> names;      // ours first
  std::optional<char> letter = std::nullopt;  // in llama.cpp's short form
};

constexpr auto kStageNames = std::to_array<StageName>({
    {Stage::allowed_token_ids, {"allowed_token_ids"}},
    {Stage::logit_bias, {"logit_bias"}},
    {Stage::bad_words, {"bad_words"}},
    {Stage::no_repeat_ngram, {"no_repeat_ngram"}},
    {Stage::min_tokens, {"min_tokens"}},
    {Stage::thinking_budget, {"thinking_budget"}},
    {Stage::penalties, {"penalties"}, 'e'},
    {Stage::dry, {"dry"}, 'd'},
    {Stage::top_n_sigma, {"top_n_sigma"}, 's'},
    {Stage::top_h, {"top_h"}},
    {Stage::top_k, {"top_k"}, 'k'},
    {Stage::tail_free, {"tail_free", "tfs_z", "tfs"}},
    {Stage::typical_p, {"typical_p", "typ_p", "typical", "typ"}, 'y'},
    {Stage::top_p, {"top_p", "nucleus"}, 'p'},
    {Stage::min_p, {"min_p"}, 'm'},
    {Stage::top_a, {"top_a"}},
    {Stage::epsilon, {"epsilon", "epsilon_cutoff"}},
    {Stage::eta, {"eta", "eta_cutoff"}},
    {Stage::p_less, {"p_less"}},
    {Stage::xtc, {"xtc"}, 'x'},
    {Stage::temperature, {"temperature", "temp"}, 't'},
    {Stage::smoothing, {"smoothing", "quadratic_sampling"}},
    {Stage::mirostat_1, {"mirostat_1", "mirostat"}},
    {Stage::mirostat_2, {"mirostat_2"}},
    {Stage::adaptive_p, {"adaptive_p"}, 'a'},
});

template <class Key>
const StageName* find_by(Key StageName::* column, const Key& key) {
  const auto* found = std::ranges::find(kStageNames, key, column);
  return found == kStageNames.end() ? nullptr : found;
}

}  // namespace

std::string_view name_of(Stage stage) {
  const StageName* entry = find_by(&StageName::stage, stage);
  return entry != nullptr ? entry->names[0] : "unknown";
}

std::optional<Stage> find_stage(std::string_view name) {
  const std::string wanted = folded(name);
  for (const StageName& entry : kStageNames) {
    for (const std::string_view known : entry.names) {
      if (!known.empty() && folded(known) == wanted) return entry.stage;
    }
  }
  return std::nullopt;
}

Stage stage_named(std::string_view name) {
  if (const std::optional<Stage> stage = find_stage(name)) return *stage;
  std::array<std::string_view, kStageNames.size()> known;
  std::ranges::transform(kStageNames, known.begin(),
                         [](const StageName& entry) { return entry.names[0]; });
  throw Error("samplers: tokendraw has no " + shown(name) + "; the nearest known name is " +
              std::string(nearest_name(name, known)));
}

std::optional<std::vector<Stage>> stages_of_letters(std::string_view letters) {
  std::vector<Stage> stages;
  for (const char letter : letters) {
    const StageName* entry = find_by(&StageName::letter, std::optional(letter));
    if (entry == nullptr) return std::nullopt;
    stages.push_back(entry->stage);
  }
  return stages;
}

bool llama_cpp_lists(Stage stage) {
  const StageName* entry = find_by(&StageName::stage, stage);
  return entry != nullptr && entry->letter.has_value();
}

}  // namespace tokendraw
