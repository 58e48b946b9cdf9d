// Verification of drafts with a Sampler.
#include "api/checks.h"
#include "api/sampler_impl.h"

namespace tokendraw {
namespace {

void check_tree(const Draft& draft, Verification mode) {
  check_verification(mode, !draft.parents.empty());
  if (draft.parents.empty()) return;
  require_size("parents", draft.parents.size(), draft.tokens.size(), "entries");
  for (std::size_t i = 0; i < draft.tokens.size(); ++i) {
    within("parents", draft.parents[i], -1, static_cast<i32>(i) - 1);
  }
}

void check_shares(const char* name, std::size_t size, std::size_t n_shares) {
  if (size == 0 || n_shares == 0 || size % n_shares == 0) return;
  throw Error(std::string(name) + ": its " + std::to_string(size) + " entries do not make " +
              std::to_string(n_shares) + " equal shares");
}

void check_rows(const char* name, std::size_t size, i64 stride, i64 row_size, std::size_t n_rows) {
  const auto step = static_cast<std::size_t>(stride != 0 ? stride : row_size);
  require_size(name, size, (n_rows - 1) * step + row_size, "elements");
}

void check(const Sampler::Impl& sampler, const Draft& draft, Verification mode) {
  const i32 n_vocab = draft.sequence->request().n_vocab();
  const std::size_t n_rows = within("draft length", draft.tokens.size(), 0, kMaxDraft) + 1;
  check_tokens("draft", draft.tokens, n_vocab);
  check_tree(draft, mode);
  check_shares("sets", draft.sets.size(), draft.tokens.size());
  check_shares("top", draft.top.size(), n_rows);
  if (draft.logits.ids != nullptr || draft.logits.stride != 1)
    throw Error("logits: a draft's rows must be dense");
  const i32 row_size = check_head(draft.logits.head, Backend::cpu, n_vocab);
  check_stride("row_stride", draft.row_stride, row_size);
  check_rows("logits", draft.logits.size, draft.row_stride, row_size, n_rows);
  if (!draft.masks.empty()) {
    const i32 n_read = check_masks(draft.mask_words, draft.mask_stride, n_vocab);
    const i64 stride = draft.mask_stride != 0 ? draft.mask_stride : draft.mask_words;
    check_rows("masks", draft.masks.size(), stride, n_read, n_rows);
    // A buffer may have room for longer drafts, so only the likeliest misuse is looked for.
    if (stride == 0 && draft.masks.size() == n_rows * n_vocab) check_masks(n_vocab, 0, n_vocab);
  }
  if (!draft.draws.empty()) require_size("draws", draft.draws.size(), n_rows, "entries");
  sampler.check(*draft.sequence, draft.logits, {.logprobs = draft.logprobs, .top = draft.top});
}

template <class T>
T* data_or_null(std::span<T> array) {
  return array.empty() ? nullptr : array.data();
}

BatchDrafts batch_of(Draft& draft) {
  const auto length = static_cast<i32>(draft.tokens.size());
  return {.n_sequences = 1,
          .draft_length = length,
          .tokens = draft.tokens.data(),
          .parents = data_or_null(draft.parents),
          .sets = length > 0 ? data_or_null(draft.sets) : nullptr,
          .set_size = static_cast<i32>(std::ssize(draft.sets) / greater(length, 1)),
          .logits = draft.logits.data,
          .type = draft.logits.type,
          .row_stride = draft.row_stride,
          .masks = data_or_null(draft.masks),
          .mask_stride = draft.mask_stride,
          .logprobs = draft.logprobs,
          .verdicts = &draft.result,
          .draws = data_or_null(draft.draws),
          .top = data_or_null(draft.top),
          .top_size = static_cast<i32>(std::ssize(draft.top) / (length + 1)),
          .mask_words = draft.mask_words,
          .head = draft.logits.head};
}

}  // namespace

void verify(Sampler& sampler, std::span<Draft> drafts, Verification mode) {
  Sampler::Impl& impl = sampler.impl();
  Sampler::Impl::check_batch(drafts, [&](const Draft& draft) { check(impl, draft, mode); });
  // A lookup draft may point into the history that its sequence outgrows.
  std::vector<Buffer> outgrown;
  for (const Draft& draft : drafts) {
    Buffer old = draft.sequence->impl().reserve(draft.tokens.size() + 1);
    if (old.data() != nullptr) outgrown.push_back(std::move(old));
  }
  const bool has_head =
      std::ranges::any_of(drafts, [](const Draft& draft) { return draft.logits.head != nullptr; });
  impl.executor.each(drafts.size(), has_head, [&](int worker, std::size_t i) {
    if (impl.device) return impl.device->verify(*drafts[i].sequence, batch_of(drafts[i]), mode);
    impl.executor.verify(worker, *drafts[i].sequence, batch_of(drafts[i]), mode, 0);
  });
}

void propose(Sampler& sampler, std::span<BatchRow> rows, std::int32_t n_drafted) {
  const Trial proposal{.depth = within("n_drafted", n_drafted, 0, kMaxDraft)};
  for (const BatchRow& row : rows) require_size("kept", row.options.kept.size(), 1, "entries");
  sampler.impl().sample(rows, &proposal);
}

}  // namespace tokendraw
