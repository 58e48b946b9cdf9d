#include "options/case_options.h"

#include "commands/with_llama.h"
#include "io/npy.h"
#include "io/text.h"

namespace tokendraw::tools {

void CaseOptions::add_to(CLI::App& subcommand, bool required) {
  command = &subcommand;
  command->add_option("logits", logits, "A 1-D or 2-D array of f16, f32 or f64")
      ->type_name("FILE.npy")
      ->required(required);
  request.add_file_to(*command)->required(required);
  command->add_option("--history", history, R"({"prompt": [ids], "output": [ids]})")
      ->type_name("FILE");
  command->add_option("--n-vocab", n_vocab, "Tokens from N on are padding")
      ->check(CLI::Range(1, kMaxVocabulary));
  model.add_to(*command, "A model, for token texts and settings that hold text");
}

Case CaseOptions::load(bool reports_logprobs) const {
  Rows rows = read_npy(*logits, n_vocab.has_value());
  const std::size_t tokens = n_vocab ? *n_vocab : rows.width();
  if (tokens > rows.width()) {
    throw Error(format("--n-vocab is %zu, but a row has %zu logits", tokens, rows.width()));
  }
  std::shared_ptr<const ModelInfo> texts = model.given() ? load_model_info(model) : nullptr;
  if (texts) start_from_model_settings(*command, *texts);
  const Request checked =
      request.request(static_cast<std::int32_t>(tokens), texts ? &texts->vocabulary() : nullptr);
  Sequence start = (history ? read_history(*history) : History{}).start(checked);
  return {std::move(texts), std::move(rows), std::move(start),
          request.unused(checked, reports_logprobs)};
}

}  // namespace tokendraw::tools
