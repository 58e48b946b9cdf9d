#include "dropin/logits.h"

#include <algorithm>
#include <utility>

#include "dropin/heads.h"
#include "dropin/libllama.h"
#include "dropin/models.h"
#include "output_layer/output_nodes.h"

namespace tokendraw::dropin {
namespace {

// Whether the program has asked for logits, as a server does for log-probabilities, since this
// thread last drew. It is then likely to ask again, and a pass over the screen would be wasted.
thread_local bool has_read_whole_row = false;

float* row_at(llama_context* context, std::int32_t index) {
  return TOKENDRAW_ORIGINAL(llama_get_logits_ith)(context, index);
}

// Null unless the row holds a hidden state.
Head* head_for(llama_context* context, const float* row) {
  Head* head = wants_heads() && llama::hidden_in(row) != nullptr ? head_of(context) : nullptr;
  if (head != nullptr) head->set_threads(llama_n_threads(context));
  return head;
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
  const Head* head = head_for(context, row);
  if (head == nullptr) return row;
  const std::size_t n_vocab = head->layer().n_vocab;
  const Neighbours near(context, head->layer(), row);
  thread_local std::vector<float> logits;
  logits.resize(near.rows.size() * n_vocab);
  head->logits(near.states, logits);
  for (std::size_t i = 0; i < near.rows.size(); ++i)
    std::copy_n(&logits[i * n_vocab], n_vocab, near.rows[i]);
  return row;
}

}  // namespace

Logits row_to_draw_from(llama_context* context, std::int32_t index) {
  note_logits_read();
  float* row = row_at(context, index);
  if (std::exchange(has_read_whole_row, false)) with_logits(context, row);
  const Head* head = head_for(context, row);
  if (head == nullptr) {
    const std::int32_t n_vocab =
        llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    return {row, static_cast<std::size_t>(n_vocab), DType::f32};
  }
  head->expect(Neighbours(context, head->layer(), row).states);
  return (*head)(std::span(llama::hidden_in(row), head->layer().width));
}

TOKENDRAW_STAND_IN float* llama_get_logits_ith(llama_context* ctx, std::int32_t i) {
  note_logits_read();
  has_read_whole_row = true;
  return with_logits(ctx, TOKENDRAW_ORIGINAL(llama_get_logits_ith)(ctx, i));
}

TOKENDRAW_STAND_IN float* llama_get_logits(llama_context* ctx) {
  if (const Head* head = wants_heads() ? head_of(ctx) : nullptr) {
    const std::span all = rows_of(ctx, head->layer().n_vocab);
    for (std::size_t at = 0; at < all.size(); at += head->layer().n_vocab)
      with_logits(ctx, &all[at]);
  }
  return TOKENDRAW_ORIGINAL(llama_get_logits)(ctx);
}

}  // namespace tokendraw::dropin
