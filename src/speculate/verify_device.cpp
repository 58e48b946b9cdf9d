// Verification of drafts on a device.
#include "api/device_impl.h"
#include "speculate/drafts.h"

namespace tokendraw {

void verify(DeviceSampler& sampler, const DeviceDrafts& drafts, Verification mode) {
  check_shape(mode, drafts.parents != nullptr);
  within("draft_length", drafts.draft_length, 0, kMaxDraft);
  const bool has_tokens = drafts.n_sequences > 0 && drafts.draft_length > 0;
  if (has_tokens && drafts.tokens == nullptr) throw Error("tokens: the data is null");
  if (drafts.sets != nullptr) within("set_size", drafts.set_size, 1, kMaxVocabulary);
  require_aligned("sets", drafts.sets, alignof(Candidate));
  require_size("scratch", drafts.scratch != nullptr ? drafts.scratch_bytes : 0,
               verify_scratch_bytes(sampler.n_vocab(), drafts.n_sequences), "bytes");
  sampler.impl().check(cuda::step_for(drafts));
  sampler.impl().device.verify(drafts, mode, sampler.n_vocab());
}

void propose(DeviceSampler& sampler, const DeviceStep& step, std::int32_t n_drafted) {
  const Trial proposal = proposal_at(n_drafted);
  require_size("kept", step.kept != nullptr && step.kept_size > 0 ? 1 : 0, 1, "entries");
  sampler.impl().check(step);
  sampler.impl().device.step(step, sampler.n_vocab(), &proposal);
}

std::size_t verify_scratch_bytes(std::int32_t n_vocab, std::int32_t n_sequences) {
  return cuda::Device::verify_scratch_bytes(within("n_vocab", n_vocab, 1, kMaxVocabulary),
                                            within("n_sequences", n_sequences, 0, kMaxSequences));
}

}  // namespace tokendraw
