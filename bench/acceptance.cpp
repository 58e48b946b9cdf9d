// Real speculative decoding: how many draft tokens each way accepts, and whether the text changes.
#include <algorithm>

#include "gpt2.h"
#include "io/text.h"
#include "model/decoder.h"
#include "steppers.h"
#include "suites.h"

namespace tokendraw::bench {
namespace {

// Long texts fall into loops, where every draft is accepted.
constexpr std::int32_t kTextLength = 32;
constexpr std::size_t kTexts = 16;
constexpr std::int32_t kDraftLength = 4;

struct Texts {
  std::vector<std::vector<Token>> tokens;
  double accepted_per_step = 0;
};

Texts decode(const Request& request, const tools::Drafting& drafting) {
  Texts texts;
  int accepted = 0;
  int steps = 0;
  const std::vector<std::vector<Token>> prompts = gpt2_prompts();
  for (std::size_t i = 0; i < kTexts; ++i) {
    const std::vector<Token>& prompt = prompts[i % prompts.size()];
    // The spare room keeps the last drafts at their full length.
    tools::Decoder decoder(Gpt2::get().target, request, prompt, kTextLength + kDraftLength,
                           drafting);
    Sequence& sequence = decoder.sequence();
    sequence.set_seed(i + 1);
    while (decoder.room() > kDraftLength) {
      if (decoder.next().status != Status::ok) throw Error("a row of gpt2 failed");
    }
    const auto text = sequence.history().subspan(prompt.size(), kTextLength);
    texts.tokens.emplace_back(text.begin(), text.end());
    accepted += decoder.totals().accepted;
    steps += decoder.totals().rounds;
  }
  texts.accepted_per_step = static_cast<double>(accepted) / steps;
  return texts;
}

// After its first changed token, a text has other logits and no longer counts.
std::vector<std::string> changes(const Texts& drafted, const Texts& plain) {
  std::size_t changed = 0;
  std::size_t same_tokens = 0;
  for (std::size_t i = 0; i < plain.tokens.size(); ++i) {
    const std::vector<Token>& text = plain.tokens[i];
    const auto first_change = std::ranges::mismatch(text, drafted.tokens[i]).in1;
    same_tokens += first_change - text.begin();
    changed += first_change != text.end() ? 1 : 0;
  }
  return {tools::format("%zu of %zu", plain.tokens.size() - changed, plain.tokens.size()),
          tools::format("%zu of %zu", same_tokens, same_tokens + changed)};
}

}  // namespace

void run_acceptance(Report& report) {
  report.table("acceptance", "Accepted tokens per step: distilgpt2 drafts 4 for gpt2",
               {"llama.cpp's way", "Shared noise", "Times as many", "Block", "Times as many",
                "Texts unchanged", "Tokens unchanged"});
  for (const std::string temperature : {"0.8", "1.0"}) {
    if (!report.wants("default/" + temperature)) continue;
    Gpt2& models = Gpt2::get();
    const Workload workload(default_chain_at(temperature) + R"(, "logit_bias": [[50256, false]])",
                            models.target_model.vocabulary().size());
    const auto drafted = [&](bool greedy, Verification mode) {
      return decode(workload.request, {kDraftLength, &models.drafter, greedy, mode});
    };
    const double greedy = drafted(true, Verification::shared_noise).accepted_per_step;
    const Texts shared = drafted(false, Verification::shared_noise);
    const double block = drafted(false, Verification::block).accepted_per_step;
    const auto unchanged = changes(shared, decode(workload.request, {}));
    report.row({number(greedy), number(shared.accepted_per_step),
                report.at_least(shared.accepted_per_step / greedy, 1), number(block),
                report.at_least(block / greedy, 1), unchanged[0], unchanged[1]});
  }
}

}  // namespace tokendraw::bench
