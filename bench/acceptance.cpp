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
constexpr std::int32_t kDraftLength = 4;

struct Texts {
  std::vector<std::vector<Token>> tokens;
  double accepted_per_step = 0;
};

// Which texts to make. Each has its own seed, and they take the prompts in turn.
struct Task {
  std::string temperature;
  std::vector<std::vector<Token>> prompts;
  std::size_t n_texts;
};

Texts decode(const Task& task, const tools::Drafting& drafting) {
  const Request request =
      Workload(default_chain_at(task.temperature) + R"(, "logit_bias": [[50256, false]])",
               Gpt2::get().target_model.vocabulary().size())
          .request;
  Texts texts;
  int accepted = 0;
  int steps = 0;
  for (std::size_t i = 0; i < task.n_texts; ++i) {
    const std::vector<Token>& prompt = task.prompts[i % task.prompts.size()];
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
               {"llama.cpp's way", "Shared noise", "Times as many", "Block", "Times as many"});
  for (const std::string temperature : {"0.8", "1.0"}) {
    if (!report.wants("default/" + temperature)) continue;
    const Task task{temperature, gpt2_prompts(), 16};
    const auto accepted = [&](bool greedy, Verification mode) {
      return decode(task, {kDraftLength, &Gpt2::get().drafter, greedy, mode}).accepted_per_step;
    };
    const double greedy = accepted(true, Verification::shared_noise);
    const double shared = accepted(false, Verification::shared_noise);
    const double block = accepted(false, Verification::block);
    report.row({number(greedy), number(shared), report.at_least(shared / greedy, 1), number(block),
                report.at_least(block / greedy, 1)});
  }
}

void run_unchanged_text(Report& report) {
  report.table("unchanged", "gpt2's text under shared noise, beside its plain text",
               {"Texts unchanged", "Tokens unchanged"});
  for (const auto& [name, is_long, threads] :
       {std::tuple("short prompts/1 thread", false, 1), std::tuple("long prompt/1 thread", true, 1),
        std::tuple("long prompt/2 threads", true, 2)}) {
    if (!report.wants(name)) continue;
    const Task task{"0.8", is_long ? std::vector(1, gpt2_long_prompt()) : gpt2_prompts(), 8};
    llama_set_n_threads(Gpt2::get().target.get(), threads, threads);
    report.row(changes(decode(task, {kDraftLength, &Gpt2::get().drafter}), decode(task, {})));
    llama_set_n_threads(Gpt2::get().target.get(), 1, 1);
  }
}

}  // namespace tokendraw::bench
