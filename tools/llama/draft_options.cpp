#include "llama/draft_options.h"

#include <filesystem>

#include "io/text.h"
#include "model/hub.h"
#include "options/engine_options.h"

namespace tokendraw::tools {
namespace {

// A rejected draft has to leave the model's memory, and a recurrent state cannot give it up.
void require_roll_back(const Model& model) {
  if (llama_model_is_recurrent(model.get()) || llama_model_is_hybrid(model.get())) {
    throw Error("--draft: a recurrent or hybrid model cannot forget a rejected draft");
  }
}

void require_same_tokens(const Model& draft, const Model& target) {
  const std::int32_t size = target.vocabulary().size();
  if (draft.vocabulary().size() != size) {
    throw Error(format("--draft: the draft model has %d tokens, and the target %d",
                       draft.vocabulary().size(), size));
  }
  for (Token id = 0; id < size; ++id) {
    // Fine-tuning renames control tokens.
    if (llama_vocab_is_control(target.vocab(), id) || llama_vocab_is_control(draft.vocab(), id) ||
        draft.piece(id) == target.piece(id)) {
      continue;
    }
    throw Error(format("--draft: token %d has another text in the draft model", id));
  }
}

}  // namespace

void DraftOptions::add_to(CLI::App& command) {
  CLI::Option* source =
      command.add_option("--draft", source_, "Speculate with drafts from the text or from a model")
          ->type_name("lookup|FILE.gguf|OWNER/NAME");
  command.add_option("--draft-max", length_, "The most tokens in a draft; default 4")
      ->check(CLI::Range(1, kLongestDraft))
      ->needs(source);
  add_verification_option(command, verification_)->needs(source);
}

std::optional<Model> DraftOptions::load_model(const Model& target,
                                              std::optional<std::int32_t> gpu_layers) const {
  if (!source_) return std::nullopt;
  require_roll_back(target);
  if (*source_ == "lookup") return std::nullopt;
  const bool is_file = source_->ends_with(".gguf") || std::filesystem::is_regular_file(*source_);
  if (!is_file && source_->find('/') == std::string::npos) {
    throw Error("--draft: expected lookup, FILE.gguf or OWNER/NAME, not " + *source_);
  }
  Model draft(is_file ? *source_ : fetch_model(*source_), Model::Load::weights, gpu_layers);
  require_roll_back(draft);
  require_same_tokens(draft, target);
  return draft;
}

Drafting DraftOptions::drafting(Context* model) const {
  return {.length = source_ ? length_ : 0, .model = model, .verification = verification_};
}

}  // namespace tokendraw::tools
