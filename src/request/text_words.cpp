#include "request/text_words.h"

#include <algorithm>

#include "request/automaton_words.h"
#include "request/case_folding.h"
#include "request/vocabulary_impl.h"
#include "stages/edits/thinking_budget.h"

namespace tokendraw {
namespace {

std::vector<i32> words_of(std::span<const std::string> texts) {
  std::vector<i32> words(TokenTexts::kHeaderWords);
  words[TokenTexts::kTokens] = static_cast<i32>(texts.size());
  words[TokenTexts::kRuns] = std::size(kCaseFolding);
  for (const FoldingRun& run : kCaseFolding) words.push_back(run.first);
  for (const auto& [first, count, stride, folded] : kCaseFolding)
    words.insert(words.end(), {first, count, stride, folded[0], folded[1], folded[2]});

  std::size_t n_bytes = 0;
  for (Token token = 0; const std::string& text : texts) {
    n_bytes += text.size();
    if (n_bytes > INT32_MAX) throw Error("vocabulary: its texts hold more than 2 GiB");
    words[TokenTexts::kLongest] =
        greater(words[TokenTexts::kLongest], static_cast<i32>(text.size()));
    if (!text.empty() && Utf8Decoder::continues(text[0])) {
      words.push_back(token);
      ++words[TokenTexts::kContinuing];
    }
    ++token;
  }
  const std::size_t first_offset = words.size();
  words.resize(first_offset + texts.size() + 1 + ceil_div(n_bytes, sizeof(i32)));
  i32* offset = &words[first_offset];
  auto* bytes = reinterpret_cast<char*>(offset + texts.size() + 1);
  for (const std::string& text : texts) {
    std::ranges::copy(text, bytes + *offset);
    offset[1] = offset[0] + static_cast<i32>(text.size());
    ++offset;
  }
  return words;
}

}  // namespace

Words token_text_words(const Vocabulary& vocabulary) {
  Vocabulary::Impl& kept = vocabulary.impl();
  const std::scoped_lock lock(kept.text_mutex);
  if (!kept.text_words)
    kept.text_words = std::make_shared<const std::vector<i32>>(words_of(kept.texts));
  return kept.text_words;
}

std::string_view follower_of_thinking(const Settings& settings) {
  if (settings.thinking_budget >= 0) return "thinking_budget";
  if (settings.others.empty()) return "";
  if (settings.get("post_thinking") != SettingValue(Overrides())) return "post_thinking";
  const auto loops = std::get<LoopDetection>(settings.get("repetition_detection"));
  return ThinkingBudget::closes_loops(loops) ? "repetition_detection" : "";
}

Words marker_words(const Settings& settings, std::vector<Token> turn_ends) {
  std::vector<std::vector<i32>> patterns;
  std::size_t longest = 0;
  const auto add_tags = [&](std::string_view setting) {
    const auto tags = std::get<std::vector<std::string>>(settings.get(setting));
    for (const std::string& tag : tags) {
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(tag.data());
      patterns.emplace_back(bytes, bytes + tag.size());
      longest = greater(longest, tag.size());
    }
    return patterns.size();
  };
  const std::size_t n_opening = add_tags("thinking_start_tags");
  add_tags("thinking_end_tags");

  const AutomatonWords built(patterns);
  std::vector<i32> markers(built.n_nodes());
  for (std::size_t i = 0; i < patterns.size(); ++i)
    markers[built.ends[i]] = static_cast<i32>(i < n_opening ? Marker::opens : Marker::closes);
  for (i32 node = 1; node < built.n_nodes(); ++node) {
    if (markers[node] == 0) markers[node] = markers[built.view().fallback(node)];
  }

  const std::vector<Token>& opening = settings.thinking_start_tokens;
  const std::vector<Token>& closing = settings.thinking_end_tokens;
  std::ranges::sort(turn_ends);
  std::vector<i32> words(MarkerTable::kHeaderWords);
  words[MarkerTable::kOpening] = static_cast<i32>(opening.size());
  words[MarkerTable::kClosing] = static_cast<i32>(closing.size());
  words[MarkerTable::kTurnEnds] = static_cast<i32>(turn_ends.size());
  words[MarkerTable::kNodes] = built.n_nodes();
  words[MarkerTable::kLongestTag] = static_cast<i32>(longest);
  words[MarkerTable::kHasStart] = n_opening > 0 || !opening.empty() ? 1 : 0;
  for (const std::span<const i32> part :
       {std::span<const i32>(opening), {closing}, {turn_ends}, {built.words}, {markers}})
    words.insert(words.end(), part.begin(), part.end());
  return std::make_shared<const std::vector<i32>>(std::move(words));
}

}  // namespace tokendraw
