#include "graph/edits.h"

#include <algorithm>
#include <utility>

namespace tokendraw::llama {
namespace {

// Edit::applied_to, for a finite `add`.
Tensor adjusted(const Operators& ops, Tensor logits, float repeat, Tensor adds) {
  const auto saturated = [&](Tensor x) { return ops.clamp(x, -FLT_MAX, FLT_MAX); };
  Tensor finite = saturated(ggml_cont(ops, logits));
  Tensor scaled = finite;
  if (repeat != 1) {
    Tensor above = ggml_div(ops, ggml_relu(ops, finite), ggml_fill(ops, finite, repeat));
    Tensor below = ggml_scale(ops, ggml_relu(ops, ggml_neg(ops, finite)), repeat);
    scaled = saturated(ggml_sub(ops, above, below));
  }
  // The difference is 0 for a finite logit, and restores any other.
  return ggml_add(ops, saturated(ggml_add(ops, scaled, adds)), ggml_sub(ops, logits, finite));
}

}  // namespace

EditLists::EditLists(const Request& request, std::size_t count)
    : unused_(request.n_vocab()),
      context_(ggml_init({(3 * count + 1) * ggml_tensor_overhead(), nullptr, true})) {
  for (std::size_t index = 0; index < count; ++index) {
    const EditBounds bounds = split::planned_stages(request)[index].edits.value_or(EditBounds());
    const auto size = static_cast<std::size_t>(bounds.most_tokens);
    const auto add_list = [&](bool bans) {
      const auto column = [&](ggml_type type) {
        return ggml_new_tensor_1d(context_.get(), type, static_cast<std::int64_t>(size));
      };
      lists_.push_back({index, bounds.reads_history, bounds.repeat, column(GGML_TYPE_I32),
                        bans ? nullptr : column(GGML_TYPE_F32), size});
    };
    if (bounds.adds) add_list(false);
    if (bounds.bans) add_list(true);
  }
}

void EditLists::allocate(ggml_backend_buffer_type_t buffer_type) {
  if (lists_.empty()) return;
  buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(context_.get(), buffer_type));
  if (!buffer_) throw Error("the device has no memory for the graph's inputs");
  for (List& list : lists_) upload(list);
}

void EditLists::upload(Sequence& sequence) {
  for (List& list : lists_) {
    if (uploaded_ && !list.reads_history) continue;
    split::list_edits(sequence, list.stage, edits_);
    upload(list);
  }
  uploaded_ = true;
}

void EditLists::upload(List& list) {
  tokens_.clear();
  adds_.clear();
  for (const split::TokenEdit& edit : edits_) {
    if ((edit.add == -INFINITY) != (list.adds == nullptr)) continue;
    tokens_.push_back(edit.token);
    adds_.push_back(edit.add);
  }
  const std::size_t count = std::max(std::exchange(list.in_use, tokens_.size()), tokens_.size());
  tokens_.resize(count, unused_);
  adds_.resize(count, 0);
  ggml_backend_tensor_set(list.tokens, tokens_.data(), 0, count * sizeof(Token));
  if (list.adds != nullptr) {
    ggml_backend_tensor_set(list.adds, adds_.data(), 0, count * sizeof(float));
  }
}

Tensor EditLists::apply(const Operators& ops, Tensor row) const {
  for (const List& list : lists_) {
    Tensor logits = ops.gather(row, list.tokens);
    Tensor edited = list.adds == nullptr ? ggml_fill(ops, logits, -INFINITY)
                                         : adjusted(ops, logits, list.repeat, list.adds);
    row = ops.flat(ggml_set_rows(ops, ops.rows(row, 1), ops.rows(edited, 1), list.tokens));
  }
  return row;
}

}  // namespace tokendraw::llama
