// Speculative decoding: one call turns a draft and the target's logits for it into new tokens.
// docs/speculation.md is the manual.
#pragma once

#include <cstdint>
#include <span>

#include "tokendraw/device.h"
#include "tokendraw/sampler.h"

namespace tokendraw {

inline constexpr std::int32_t kMaxDraft = 1 << 12;
inline constexpr std::int32_t kMaxSequences = 1 << 18;  // in a plan, or a batch on a device

enum class Verification : std::uint8_t {
  // A draft token is accepted when the target draws it, so the text is that of plain decoding. The
  // drafter does best with Sampler::sample on a sequence with the target's seed and history.
  shared_noise,
  // Accepts the most tokens of a chain. The text has plain decoding's distribution. The drafter
  // uses `propose`.
  block,
};

// How one round ended. The accepted draft tokens and then `token` have joined the sequence. After a
// rewind, the newest take_back() tokens have left it again, whether or not they were the draft's.
struct Verdict {
  Status status = Status::ok;  // of the row after the accepted tokens
  Token token = kNoToken;      // the target's own, as in Draw
  std::int32_t n_accepted = 0;
  std::int32_t last_accepted = -1;  // an index into the draft; in a tree, it names the path

  [[nodiscard]] constexpr std::int32_t take_back() const { return Draw{status, token}.take_back(); }
};

// One sequence's draft, which may be empty, and the target's logits for it.
struct Draft {
  Sequence* sequence = nullptr;   // without the draft; no two drafts of a batch may share one
  std::span<const Token> tokens;  // they may lie in the sequence's own history
  // Makes the draft a tree, for shared noise: the earlier token that each follows, or -1 where it
  // follows the history.
  std::span<const std::int32_t> parents;
  // For block verification: an equal share for each token, with the distribution that it was drawn
  // from. A set names no token twice, and entries whose id is kNoToken are padding. Empty: the
  // tokens were not drawn at random.
  std::span<const Candidate> sets;

  // tokens.size() + 1 dense rows: row 0 follows the history, and row i + 1 follows token i.
  Logits logits;
  std::int64_t row_stride = 0;           // elements; 0: n_vocab
  std::span<const std::uint32_t> masks;  // a row each, as DrawOptions::mask
  std::int64_t mask_stride = 0;          // 0: mask_words

  // Each is empty or has room for tokens.size() + 1 new tokens, which it describes in order. The
  // entries after the last new token may hold anything.
  LogProbs logprobs = LogProbs::none;
  std::span<Draw> draws;
  std::span<Candidate> top;  // an equal share for each

  Verdict result;
  std::int32_t mask_words = 0;  // as in BatchStep
};

// Verifies each draft, on the sampler's threads. It allocates nothing while each sequence has room
// for tokens.size() + 1 more. Throws Error for a bad argument; a bad row only gets a status.
TOKENDRAW_API void verify(Sampler& sampler, std::span<Draft> drafts,
                          Verification mode = Verification::shared_noise);

inline Verdict verify(Sampler& sampler, Draft draft,
                      Verification mode = Verification::shared_noise) {
  verify(sampler, std::span(&draft, 1), mode);
  return draft.result;
}

// The drafter's Sampler::sample for block verification. It draws among as many of the best
// survivors as options.kept holds, and leaves there the token's share of Draft::sets. `n_drafted`
// counts the tokens that each sequence has proposed so far in this round.
TOKENDRAW_API void propose(Sampler& sampler, std::span<BatchRow> rows, std::int32_t n_drafted);

inline Draw propose(Sampler& sampler, Sequence& sequence, const Logits& logits,
                    const DrawOptions& options, std::int32_t n_drafted) {
  BatchRow row{&sequence, logits, options, {}};
  propose(sampler, std::span(&row, 1), n_drafted);
  return row.result;
}

// Drafts for a Batch. Every pointer is to the memory of its back end. Draft explains the fields.
struct BatchDrafts {
  std::int32_t n_sequences = 0;
  const std::int32_t* slots = nullptr;  // as in BatchStep

  std::int32_t draft_length = 0;          // the longest
  const std::int32_t* lengths = nullptr;  // a sequence each; null: all are the longest
  // These three are [n_sequences][draft_length] or, with by_position, [draft_length][n_sequences],
  // which is how a drafter's steps leave them.
  const Token* tokens = nullptr;
  const std::int32_t* parents = nullptr;
  const Candidate* sets = nullptr;
  std::int32_t set_size = 0;
  bool by_position = false;

  const void* logits = nullptr;
  DType type = DType::f32;
  std::int64_t row_stride = 0;
  const std::int32_t* first_rows = nullptr;  // a sequence each; null: i * (draft_length + 1)
  const std::uint32_t* masks = nullptr;      // one for each row of logits
  std::int64_t mask_stride = 0;

  LogProbs logprobs = LogProbs::none;
  Verdict* verdicts = nullptr;  // a sequence each
  // These three are [n_sequences][draft_length + 1]. An output that is null is not computed.
  Token* new_tokens = nullptr;  // padded with kNoToken
  Draw* draws = nullptr;
  Candidate* top = nullptr;
  std::int32_t top_size = 0;

  void* scratch = nullptr;  // verify_scratch_bytes, aligned to 16; it may hold anything
  std::size_t scratch_bytes = 0;
  Stream stream = nullptr;

  std::int32_t mask_words = 0;
  const RowOptions* row_options = nullptr;  // a sequence each
  std::int32_t* ranks = nullptr;            // as in BatchStep, and laid out as `draws`
  const Head* head = nullptr;               // as in BatchStep
};

using DeviceDrafts = BatchDrafts;

// Empty drafts with a step's inputs and outputs, and a sequence for each of its rows. Throws Error
// where the step sets what verification has no use for.
TOKENDRAW_API BatchDrafts drafts_for(const BatchStep& step);

// As with a Sampler, and with the same results. On a device they queue launches, which a graph can
// capture. `propose` leaves each row's set in step.kept.
TOKENDRAW_API void verify(Batch& batch, const BatchDrafts& drafts,
                          Verification mode = Verification::shared_noise);
TOKENDRAW_API void propose(Batch& batch, const BatchStep& step, std::int32_t n_drafted);
// What a device needs. The CPU needs none.
TOKENDRAW_API std::size_t verify_scratch_bytes(std::int32_t n_vocab, std::int32_t n_sequences);

}  // namespace tokendraw
