#include "commands/sample_report.h"

#include <nlohmann/json.hpp>

#include "io/text.h"

namespace tokendraw::tools {
namespace {

// Digits enough to give back the same value, whether it is read as f32 or as f64.
std::string json_of(float number) { return nlohmann::json(number).dump(); }
std::string json_of(std::int64_t number) { return std::to_string(number); }

template <class Items, class Id, class Value>
std::string json_pairs(const char* name, const Items& items, Id id, Value value) {
  std::string pairs;
  for (const auto& item : items) {
    pairs += pairs.empty() ? "[" : ", [";
    pairs += std::to_string(item.*id) + ", " + json_of(item.*value) + "]";
  }
  return format(R"(, "%s": [)", name) + pairs + "]";
}

}  // namespace

std::string as_json(const RowReport& report, const ModelInfo* model) {
  using Json = nlohmann::json;
  using Count = std::pair<const Token, std::int64_t>;
  const Draw& draw = report.draw;
  const bool ok = draw.status == Status::ok;
  std::string line = format(R"({"row": %zu, "status": "%s", "token": %s)", report.row,
                            std::string(name_of(draw.status)).c_str(),
                            ok ? std::to_string(draw.token).c_str() : "null");
  if (model != nullptr) {
    const Json text = ok ? Json(model->piece(draw.token, true)) : Json();
    line += R"(, "text": )" + text.dump(-1, ' ', true, Json::error_handler_t::replace);
  }
  if (report.top) {
    line += R"(, "logprob": )" + (ok ? json_of(draw.logprob) : "null");
    line += json_pairs("top_logprobs", *report.top, &Candidate::id, &Candidate::logprob);
  }
  if (report.kept)
    line += json_pairs("kept", *report.kept, &Candidate::id, &Candidate::probability);
  if (report.counts) line += json_pairs("counts", *report.counts, &Count::first, &Count::second);
  return line + "}\n";
}

std::string as_text(const RowReport& report, const ModelInfo* model) {
  const Draw& draw = report.draw;
  std::string text = format("row %zu: ", report.row);
  if (draw.status != Status::ok) return text.append("failed: ").append(name_of(draw.status)) + '\n';

  const auto add_line = [&](const char* name, const std::string& value, Token token) {
    text += format("  %-7s %-14s %s\n", name, value.c_str(), token_label(token, model).c_str());
  };
  text += "token " + token_label(draw.token, model);
  text += report.top ? format(", logprob %.6g\n", draw.logprob) : "\n";
  if (report.top) {
    for (const Candidate& top : *report.top)
      add_line("logprob", format("%.6g", top.logprob), top.id);
  }
  if (report.kept) {
    for (const Candidate& kept : *report.kept) {
      add_line("kept", format("%.9g", kept.probability), kept.id);
    }
  }
  if (report.counts) {
    for (const auto& [token, times] : *report.counts)
      add_line("drawn", std::to_string(times), token);
  }
  return text;
}

std::string token_label(Token token, const ModelInfo* model) {
  const std::string id = std::to_string(token);
  return model == nullptr ? id : id + " \"" + escaped(model->piece(token, true)) + '"';
}

}  // namespace tokendraw::tools
