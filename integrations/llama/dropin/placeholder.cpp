#include "dropin/placeholder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "dropin/heads.h"
#include "dropin/libllama.h"
#include "dropin/models.h"
#include "head/output_nodes.h"

namespace tokendraw::dropin {
namespace {

constexpr float kPlaceholder = 0x1.7D0D5Ap-100F;

// The row whose placeholders this thread was given last.
struct Served {
  const Head* head = nullptr;
  std::vector<float> hidden;
  std::vector<float> placeholders;
  std::vector<std::uint32_t> mask;
  bool may_have_bans = false;
  bool was_read_whole = false;  // for log-probabilities; the next one is then likely to be, too
};

thread_local Served served;

float* row_at(llama_context* context, std::int32_t index) {
  return TOKENDRAW_ORIGINAL(llama_get_logits_ith)(context, index);
}

// All the rows of the latest decode.
std::span<float> rows_of(llama_context* context, std::size_t n_vocab) {
  float* first = TOKENDRAW_ORIGINAL(llama_get_logits)(context);
  float* last = first != nullptr ? row_at(context, -1) : nullptr;
  return last != nullptr ? std::span(first, last + n_vocab) : std::span<float>();
}

// The row's neighbours that one pass of the head can serve with it, where they hold hidden states.
struct Neighbours {
  std::vector<float*> rows;
  std::vector<float> states;

  Neighbours(llama_context* context, const OutputLayer& layer, const float* row) {
    const std::size_t span = std::size_t{Head::kRowsAtOnce} * layer.n_vocab;
    const std::span all = rows_of(context, layer.n_vocab);
    const std::size_t begin = (row - all.data()) / span * span;
    for (std::size_t at = begin; at < std::min(begin + span, all.size()); at += layer.n_vocab) {
      const float* state = llama::hidden_in(&all[at]);
      if (state == nullptr) continue;
      rows.push_back(&all[at]);
      states.insert(states.end(), state, state + layer.width);
    }
  }
};

// Turns a row that holds a hidden state into logits, and its neighbours with it.
float* with_logits(llama_context* context, float* row) {
  Head* head = wants_heads() && llama::hidden_in(row) != nullptr ? head_of(context) : nullptr;
  if (head == nullptr) return row;
  const std::size_t n_vocab = head->layer().n_vocab;
  const Neighbours near(context, head->layer(), row);
  thread_local std::vector<float> logits;
  logits.resize(near.rows.size() * n_vocab);
  head->set_threads(llama_n_threads(context));
  head->logits(near.states, logits);
  for (std::size_t i = 0; i < near.rows.size(); ++i)
    std::copy_n(&logits[i * n_vocab], n_vocab, near.rows[i]);
  return row;
}

// Whether the call comes from the library that holds llama.cpp's own sampling loop.
bool is_from_common(const void* caller) {
  thread_local const void* known = nullptr;
  if (caller != known && is_same_library(caller, find_original(kCommonSamplerGet, nullptr)))
    known = caller;
  return caller == known;
}

// Null unless the row holds a hidden state, and the caller will hand its array to our stand-ins.
Head* head_for_row(llama_context* context, std::int32_t index, const void* caller) {
  Head* head = wants_heads() ? head_of(context) : nullptr;
  const bool serves = head != nullptr && is_from_common(caller) &&
                      llama::hidden_in(row_at(context, index)) != nullptr;
  return serves ? head : nullptr;
}

bool holds_placeholders(const llama_token_data_array& array) {
  if (served.head == nullptr || array.size != served.placeholders.size()) return false;
  const std::span entries(array.data, array.size);
  const auto live =
      std::ranges::find_if(entries, [](const auto& entry) { return entry.logit != -INFINITY; });
  return live != entries.end() && live->logit == kPlaceholder;
}

}  // namespace

std::optional<llama::HiddenRow> hidden_row_of(const llama_token_data_array& array) {
  if (!holds_placeholders(array)) return std::nullopt;
  served.mask.assign(served.may_have_bans ? (array.size + 31) / 32 : 0, 0);
  for (std::size_t id = 0; served.may_have_bans && id < array.size; ++id)
    served.mask[id / 32] |= (array.data[id].logit != -INFINITY ? 1U : 0U) << id % 32;
  return llama::HiddenRow{(*served.head)(served.hidden), served.mask};
}

void replace_placeholders(llama_token_data_array& array) {
  if (holds_placeholders(array)) llama::HiddenRow{(*served.head)(served.hidden)}.write_into(array);
}

void before_applying(const llama_sampler* sampler, bool is_ours, llama_token_data_array& array) {
  if (sampler == nullptr || is_ours || !holds_placeholders(array)) return;
  const std::string_view name = llama_sampler_name(sampler);
  if (name == "grammar" || name == "llguidance" || name == "reasoning-budget") {
    served.may_have_bans = true;
  } else {
    replace_placeholders(array);
  }
}

TOKENDRAW_STAND_IN float* llama_get_sampled_logits_ith(llama_context* ctx, std::int32_t i) {
  note_logits_read();
  float* narrowed = TOKENDRAW_ORIGINAL(llama_get_sampled_logits_ith)(ctx, i);
  Head* head = narrowed == nullptr ? head_for_row(ctx, i, __builtin_return_address(0)) : nullptr;
  if (head == nullptr || std::exchange(served.was_read_whole, false)) return narrowed;
  const float* row = row_at(ctx, i);
  head->set_threads(llama_n_threads(ctx));
  head->expect(Neighbours(ctx, head->layer(), row).states);
  served.head = head;
  served.hidden.assign(llama::hidden_in(row), llama::hidden_in(row) + head->layer().width);
  served.placeholders.resize(head->layer().n_vocab, kPlaceholder);
  served.may_have_bans = false;
  return served.placeholders.data();
}

TOKENDRAW_STAND_IN std::uint32_t llama_get_sampled_logits_count_ith(llama_context* ctx,
                                                                    std::int32_t i) {
  const std::uint32_t count = TOKENDRAW_ORIGINAL(llama_get_sampled_logits_count_ith)(ctx, i);
  const Head* head = count == 0 ? head_for_row(ctx, i, __builtin_return_address(0)) : nullptr;
  return head != nullptr ? head->layer().n_vocab : count;
}

TOKENDRAW_STAND_IN float* llama_get_logits_ith(llama_context* ctx, std::int32_t i) {
  note_logits_read();
  float* row = TOKENDRAW_ORIGINAL(llama_get_logits_ith)(ctx, i);
  if (served.head != nullptr && !is_from_common(__builtin_return_address(0)))
    served.was_read_whole = true;
  return with_logits(ctx, row);
}

TOKENDRAW_STAND_IN float* llama_get_logits(llama_context* ctx) {
  if (const Head* head = wants_heads() ? head_of(ctx) : nullptr) {
    const std::span all = rows_of(ctx, head->layer().n_vocab);
    for (std::size_t at = 0; at < all.size(); at += head->layer().n_vocab)
      with_logits(ctx, &all[at]);
  }
  return TOKENDRAW_ORIGINAL(llama_get_logits)(ctx);
}

// It reads the row from inside libllama, where a stand-in may not be reached.
TOKENDRAW_STAND_IN llama_token llama_sampler_sample(llama_sampler* smpl, llama_context* ctx,
                                                    std::int32_t idx) {
  if (wants_heads() && head_of(ctx) != nullptr) with_logits(ctx, row_at(ctx, idx));
  return TOKENDRAW_ORIGINAL(llama_sampler_sample)(smpl, ctx, idx);
}

}  // namespace tokendraw::dropin
