// Verification of drafts in host memory.
#include "api/checks.h"
#include "api/sampler_impl.h"
#include "numeric/standard_floats.h"
#include "speculate/drafts.h"

namespace tokendraw {
namespace {

void check_tree(const Draft& draft, Verification mode) {
  check_shape(mode, !draft.parents.empty());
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

void check_rows(const char* name, std::size_t size, i64 stride, i32 row_size, std::size_t n_rows) {
  const auto step = static_cast<std::size_t>(stride != 0 ? stride : row_size);
  require_size(name, size, (n_rows - 1) * step + static_cast<std::size_t>(row_size), "elements");
}

void check(const Sampler::Impl& sampler, const Draft& draft, Verification mode) {
  const i32 n_vocab = draft.sequence->request().n_vocab();
  const std::size_t n_rows = within("draft length", draft.tokens.size(), 0, kMaxDraft) + 1;
  check_tokens("draft", draft.tokens, n_vocab);
  check_tree(draft, mode);
  check_shares("sets", draft.sets.size(), draft.tokens.size());
  check_shares("top", draft.top.size(), n_rows);
  if (draft.logits.ids != nullptr) throw Error("logits: a draft's rows must be dense");
  check_stride("row_stride", draft.row_stride, n_vocab);
  check_stride("mask_stride", draft.mask_stride, ceil_div(n_vocab, 32));
  check_rows("logits", draft.logits.size, draft.row_stride, n_vocab, n_rows);
  if (!draft.masks.empty()) {
    check_rows("masks", draft.masks.size(), draft.mask_stride, ceil_div(n_vocab, 32), n_rows);
  }
  if (!draft.draws.empty()) require_size("draws", draft.draws.size(), n_rows, "entries");
  sampler.check(*draft.sequence, draft.logits, {.logprobs = draft.logprobs, .top = draft.top});
}

Verdict run(Sampler::Impl& sampler, int worker, const Draft& draft, Verification mode) {
  Sequence::Impl& sequence = draft.sequence->impl();
  const StandardFloats standard;
  const HostRows rows(draft);
  SoloTeam team;
  Finding finding;
  Round<> round(team, sequence.state, view_of(draft, mode), &finding);
  while (!round.is_over()) {
    Task task = task_of({.logprobs = draft.logprobs, .top = rows.top(round.output())});
    task.trial = round.trial();
    const Draw draw = sampler.run(worker, *draft.sequence, rows.logits(round.row()),
                                  rows.mask(round.row()), task);
    if (!draft.draws.empty()) draft.draws[static_cast<std::size_t>(round.output())] = draw;
    round.advance(team, sequence.state, draw);
  }
  return round.verdict();
}

}  // namespace

void verify(Sampler& sampler, std::span<Draft> drafts, Verification mode) {
  Sampler::Impl& impl = sampler.impl();
  check_batch(drafts, [&](const Draft& draft) { check(impl, draft, mode); });
  // A lookup draft may point into the history that its sequence outgrows.
  std::vector<Buffer> outgrown;
  for (const Draft& draft : drafts) {
    Buffer old = draft.sequence->impl().reserve(draft.tokens.size() + 1);
    if (old.data() != nullptr) outgrown.push_back(std::move(old));
  }
  if (impl.device) {
    for (Draft& draft : drafts) draft.result = impl.device->verify(draft, mode);
    return;
  }
  impl.workers.run(drafts.size(), [&](int worker, std::size_t i) {
    drafts[i].result = run(impl, worker, drafts[i], mode);
  });
}

void propose(Sampler& sampler, std::span<BatchRow> rows, std::int32_t n_drafted) {
  const Trial proposal = proposal_at(n_drafted);
  for (const BatchRow& row : rows) require_size("kept", row.options.kept.size(), 1, "entries");
  sampler.impl().sample(rows, &proposal);
}

}  // namespace tokendraw
