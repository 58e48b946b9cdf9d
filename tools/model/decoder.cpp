#include "model/decoder.h"

#include <algorithm>

namespace tokendraw::tools {
namespace {

constexpr std::size_t kShortestMatch = 2;
constexpr std::size_t kLongestMatch = 8;
constexpr std::int32_t kSetSize = Workload().set_size;

// How far back the text last ended as it does now, by the longest match; 0 where it never did.
std::size_t repeat_distance(std::span<const Token> text) {
  for (std::size_t size = std::min(kLongestMatch, text.size()); size >= kShortestMatch; --size) {
    const auto newest = text.rbegin();
    const auto found = std::search(newest + 1, text.rend(), newest, newest + size);
    if (found != text.rend()) return found - newest;
  }
  return 0;
}

}  // namespace

Decoder::Decoder(Context& target, const Request& request, std::span<const Token> prompt,
                 std::int32_t length, const Drafting& drafting, const SamplerOptions& engine)
    : target_(&target),
      drafting_(drafting),
      sampler_(request, {.draft_length = drafting.length,
                         .verification = drafting.verification,
                         .context = static_cast<std::int32_t>(prompt.size()) + length,
                         .sampler = engine,
                         .head = target.head()}) {
  sequence().accept_prompt(prompt);
  if (length == 0) return;
  // The first round reads the last token.
  for (Context* context : {target_, drafting.model}) {
    if (context != nullptr) context->last_rows(prompt.first(prompt.size() - 1), 0);
  }
}

std::int32_t Decoder::room() const {
  return sequence().capacity() - static_cast<std::int32_t>(sequence().history().size());
}

template <class Work>
void Decoder::timed(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  totals_.sampling += std::chrono::steady_clock::now() - start;
}

void Decoder::look_up(std::int32_t length) {
  const std::size_t distance = length > 0 ? repeat_distance(sequence().history()) : 0;
  for (std::int32_t i = 0; i < length && distance > 0; ++i) {
    sequence().accept(sequence().history().last(distance).front());
  }
}

// Drafting on the target's own sequence gives the drafter its seed, history and feedback.
void Decoder::ask_model(std::int32_t length) {
  for (std::int32_t i = 0; i < length; ++i) {
    const std::span<const float> logits = drafting_.model->last_rows(sequence().history(), 1);
    BatchRow row{&sequence(), drafting_.model->rows_of(logits)};
    timed([&] {
      if (drafting_.greedy) {
        const std::span<const float> all = drafting_.model->computed(logits);
        sequence().accept(static_cast<Token>(std::ranges::max_element(all) - all.begin()));
      } else if (drafting_.verification == Verification::block) {
        row.options.kept = sampler_.sets().subspan(i * kSetSize, kSetSize);
        sampler_.propose({&row, 1}, i);
      } else {
        sampler_.sample({&row, 1});
      }
    });
    if (row.result.status != Status::ok) return;
  }
}

Decoder::Round Decoder::next() {
  const std::size_t before = sequence().history().size();
  const std::int32_t most = std::min(drafting_.length, room() - 1);
  drafting_.model != nullptr ? ask_model(most) : look_up(most);
  const std::span<const Token> text = sequence().history();
  draft_.assign(text.begin() + before, text.end());
  const auto length = static_cast<std::int32_t>(draft_.size());
  const std::span<const float> rows = target_->last_rows(text, length + 1);

  Draft draft{.sequence = &sequence(),
              .tokens = draft_,
              .logits = target_->rows_of(rows),
              .row_stride = sequence().request().n_vocab()};
  if (drafting_.verification == Verification::block && drafting_.model != nullptr &&
      !drafting_.greedy) {
    draft.sets = sampler_.sets().first(length * kSetSize);
  }
  timed([&] {
    sequence().roll_back(length);
    sampler_.verify({&draft, 1});
  });
  ++totals_.rounds;
  totals_.drafted += length;
  totals_.accepted += draft.result.n_accepted;
  return {draft.result.status, sequence().history().subspan(before),
          rows.first(rows.size() / (length + 1) * (draft.result.n_accepted + 1))};
}

}  // namespace tokendraw::tools
