#include "llama/recording.h"

#include <filesystem>

namespace tokendraw::tools {

void SaveOptions::add_to(CLI::App& command) {
  command.add_option("--save-logits", logits, "Save a row of logits for each token")
      ->type_name("FILE.npy");
  command.add_option("--save-history", history, "Save the token ids")->type_name("FILE");
}

void SaveOptions::check() const {
  if (logits) require_writable(*logits);
  if (history) require_writable(*history);
  const auto resolved = [](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  if (logits && history && !std::filesystem::is_other(*history) &&
      resolved(*logits) == resolved(*history)) {
    throw Error("--save-logits and --save-history name one file");
  }
}

Recording::Recording(SaveOptions paths, const Sequence& start)
    : paths_(std::move(paths)), text_(start) {
  if (paths_.logits) logits_.emplace(*paths_.logits, start.request().n_vocab());
}

void Recording::add(std::span<const float> row, Token token) {
  if (logits_) logits_->append(row);
  if (token != kNoToken) text_.accept(token);
}

void Recording::finish() const {
  if (paths_.history) File(*paths_.history, "wb").write(history_json(text_));
}

}  // namespace tokendraw::tools
