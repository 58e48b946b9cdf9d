// Compiles any bytes as tokens, phrases and tags. Each draw must ban exactly the tokens that the
// automaton itself, reading them one by one, finds to complete a phrase.
#include <ranges>

#include "fuzz/fuzzer.h"
#include "request/compiled.h"
#include "support/random.h"
#include "tokendraw/sampler.h"

namespace tokendraw::test {
namespace {

std::vector<std::string> pieces_of(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (const auto piece : std::views::split(text, separator))
    pieces.emplace_back(piece.begin(), piece.end());
  return pieces;
}

// Three lines: the tokens, the phrases and the tags, each with commas between them.
std::string fault_in(std::string_view input) {
  const std::vector<std::string> lines = pieces_of(input, '\n');
  if (lines.size() != 3 || lines[0].empty() || lines[1].empty()) return "";
  const Vocabulary vocabulary(pieces_of(lines[0], ','), nullptr);
  Settings settings{.seed = 1, .thinking_budget = 5, .thinking_end_tokens = {0}};
  settings.others["banned_strings"] = pieces_of(lines[1], ',');
  settings.others["thinking_start_tags"] = pieces_of(lines[2], ',');
  std::optional<Request> request;
  try {
    request.emplace(settings, vocabulary.size(), &vocabulary);
  } catch (const Error&) {
    return "";
  }
  const TextTables tables = tables_of(*request);
  const auto completes = [&](std::span<const Token> text, Token token) {
    const PhraseTable phrases = tables.phrases[0];
    return phrases.completes(
        tables.texts,
        phrases.cursor_of(tables.texts, text.data(), 0, static_cast<i32>(text.size())), token);
  };
  Sampler sampler(vocabulary.size());
  const std::vector<float> flat(vocabulary.size());
  std::vector<float> processed(vocabulary.size());
  Sequence ahead(*request);
  Sequence rewinding(*request, {.can_rewind = true});
  for (int step = 0; step < 24; ++step) {
    sampler.draw(
        ahead, flat,
        {.last_stage = static_cast<i32>(request->stages().size()) - 1, .processed = processed});
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if ((processed[token] == -kInfinity) != completes(ahead.history(), token))
        return "a wrong ban";
    }
    sampler.sample(ahead, flat);
    if (sampler.sample(rewinding, flat).status != Status::ok) continue;
    const std::span text = rewinding.history();
    if (completes(text.first(text.size() - 1), text.back())) return "a phrase got through";
  }
  return "";
}

}  // namespace

void fuzz(std::string_view input) { expect_no_fault(fault_in(input)); }

}  // namespace tokendraw::test
