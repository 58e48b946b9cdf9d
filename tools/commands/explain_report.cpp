#include "commands/explain_report.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "commands/sample_report.h"
#include "io/text.h"

namespace tokendraw::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kBarWidth = 30;

std::string bar(float probability, const char* block) {
  const long filled = std::lround(probability * kBarWidth);
  std::string text;
  for (int i = 0; i < kBarWidth; ++i) text += i < filled ? block : i == 0 ? "▏" : " ";
  return text;
}

std::string percent(double probability) {
  if (probability > 0 && probability < 0.00005) return "<0.01%";
  return format("%.2f%%", 100 * probability);
}

// The text comes last, where characters of any width leave the columns straight.
std::string line(const std::string& bar, const std::string& before, const std::string& after,
                 const std::string& label) {
  const char* arrow = before.empty() ? "  " : "->";
  return format("  %s %7s %s %7s  %s\n", bar.c_str(), before.c_str(), arrow, after.c_str(),
                label.c_str());
}

std::string chart_of(const StageReport& stage, const ModelInfo* model) {
  std::string text = "\n" + std::string(stage.name) + ": ";
  if (stage.status == Status::nan) return text + "a live token's logit is NaN\n";
  text += format("%zu kept", stage.n_kept);
  if (stage.n_removed > 0) {
    text += format(", %zu removed (%s of the probability)", stage.n_removed,
                   percent(stage.removed_mass).c_str());
  }
  if (stage.n_demoted > 0) text += format(", %zu demoted", stage.n_demoted);
  text += '\n';
  for (const Change& token : stage.top) {
    const std::string before = percent(token.before);
    const std::string after = percent(token.after);
    text += line(bar(token.after, "█"), before == after ? "" : before, after,
                 token_label(token.id, model));
  }
  for (const Change& token : stage.demoted) {
    const std::string amount = format("demoted by %.3g", -token.logit_change);
    text += line(format("%-*s", kBarWidth, amount.c_str()), percent(token.before),
                 percent(token.after), token_label(token.id, model));
  }
  for (const Change& token : stage.removed) {
    text += line(bar(token.before, "░"), percent(token.before), "removed",
                 token_label(token.id, model));
  }
  return text;
}

Json pairs(const std::vector<Change>& tokens, float Change::* probability) {
  Json list = Json::array();
  for (const Change& token : tokens) list.push_back({token.id, token.*probability});
  return list;
}

Json demotions(const std::vector<Change>& tokens) {
  Json list = Json::array();
  for (const Change& token : tokens) {
    list.push_back({{"token", token.id},
                    {"logit_change", token.logit_change},
                    {"before", token.before},
                    {"after", token.after}});
  }
  return list;
}

}  // namespace

std::string as_chart(const Explanation& explanation, const ModelInfo* model) {
  std::string text = explanation.row == 0 ? "" : "\n";
  text += format("row %zu, seed %s\n", explanation.row, std::to_string(explanation.seed).c_str());
  if (explanation.is_thinking) text += "inside the thinking\n";
  if (explanation.is_post_thinking) text += "after the thinking, so post_thinking holds\n";
  if (explanation.loop_period > 0)
    text += format("the output ends in a loop with a period of %d\n", explanation.loop_period);
  for (const StageReport& stage : explanation.stages) text += chart_of(stage, model);
  const Draw& draw = explanation.draw;
  if (draw.status != Status::ok)
    return text.append("\nfailed: ").append(name_of(draw.status)) + '\n';
  return text + "\ndrawn: " + token_label(draw.token, model) + '\n';
}

std::string as_json(const Explanation& explanation) {
  const Draw& draw = explanation.draw;
  Json stages = Json::array();
  for (const StageReport& stage : explanation.stages) {
    stages.push_back({{"stage", stage.name},
                      {"status", name_of(stage.status)},
                      {"n_kept", stage.n_kept},
                      {"n_removed", stage.n_removed},
                      {"removed_mass", stage.removed_mass},
                      {"top", pairs(stage.top, &Change::after)},
                      {"removed", pairs(stage.removed, &Change::before)},
                      {"n_demoted", stage.n_demoted},
                      {"demoted", demotions(stage.demoted)}});
  }
  Json row{{"row", explanation.row},
           {"status", name_of(draw.status)},
           {"token", draw.status == Status::ok ? Json(draw.token) : Json()},
           {"stages", stages}};
  if (explanation.is_thinking) row["phase"] = "thinking";
  if (explanation.is_post_thinking) row["phase"] = "post_thinking";
  if (explanation.loop_period > 0) row["loop_period"] = explanation.loop_period;
  return row.dump() + '\n';
}

}  // namespace tokendraw::tools
