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
  const auto bans_phrases = [](const Request* phase) {
    return phase != nullptr &&
           std::ranges::count(phase->stages(), stage_named("banned_strings")) > 0;
  };
  // A recurrent state cannot forget tokens.
  const llama_model* model = llama_get_model(target.get());
  const bool forgets = !llama_model_is_recurrent(model) && !llama_model_is_hybrid(model);
  if (forgets && (bans_phrases(&request) || bans_phrases(request.post_thinking()))) {
    const std::uint64_t seed = sequence().seed();
    if (drafting.length > 0) drafter_.emplace(sequence()).accept_prompt(prompt);
    sequence() =
        Sequence(request, {.capacity = sequence().capacity(), .seed = seed, .can_rewind = true});
    drafting_.verification = Verification::shared_noise;
  }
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

void Decoder::look_up(Sequence& text, std::int32_t length) {
  const std::size_t distance = length > 0 ? repeat_distance(text.history()) : 0;
  for (std::int32_t i = 0; i < length && distance > 0; ++i) {
    text.accept(text.history().last(distance).front());
  }
}

void Decoder::ask_model(Sequence& text, std::int32_t length) {
  for (std::int32_t i = 0; i < length; ++i) {
    const std::span<const float> logits = drafting_.model->last_rows(text.history(), 1);
    BatchRow row{&text, drafting_.model->rows_of(logits)};
    timed([&] {
      if (drafting_.greedy) {
        const std::span<const float> all = drafting_.model->computed(logits);
        text.accept(static_cast<Token>(std::ranges::max_element(all) - all.begin()));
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
  Sequence& drafter = drafter_ ? *drafter_ : sequence();
  if (drafter_) drafter.follow(sequence().history());
  drafting_.model != nullptr ? ask_model(drafter, most) : look_up(drafter, most);
  const std::span<const Token> text = drafter.history();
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
    if (!drafter_) sequence().roll_back(length);
    sampler_.verify({&draft, 1});
  });
  ++totals_.rounds;
  totals_.drafted += length;
  totals_.accepted += draft.result.n_accepted;
  totals_.rewinds += draft.result.status == Status::rewind ? 1 : 0;
  draft_.resize(draft.result.n_accepted);
  if (draft.result.status == Status::ok) draft_.push_back(draft.result.token);
  return {draft.result.status, draft_,
          rows.first(rows.size() / (length + 1) * (draft.result.n_accepted + 1)),
          draft.result.take_back()};
}

}  // namespace tokendraw::tools
