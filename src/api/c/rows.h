// Translates a C caller's rows and drafts, and writes their results back.
#pragma once

#include "api/c/boundary.h"

namespace tokendraw::capi {

// The options may be null.
SamplerOptions options_of(const tokendraw_sampler_options* options);

inline const Head* head_of(const tokendraw_head* head) {
  return head != nullptr ? &head->value : nullptr;
}

BatchRow translated(const tokendraw_row& given);
Draft translated(const tokendraw_draft& given);
void write_result(const Draw& draw, tokendraw_row& row);
void write_result(const Verdict& verdict, tokendraw_draft& draft);

inline Verification verification_of(std::int32_t mode) {
  static_assert(TOKENDRAW_VERIFY_BLOCK == static_cast<int>(Verification::block));
  return enumerator(mode, Verification::block, "verification");
}

// Translates as many of the caller's items as `ours` holds, and calls work(ours).
template <class Theirs, class Ours, class Work>
void run_batch(Theirs* theirs, const char* name, std::span<Ours> ours, const Work& work) {
  if (ours.empty()) return;
  // The caller's structs may be longer or shorter than this version's.
  const std::size_t stride = sized(theirs, name).struct_size;
  const auto at = [&](std::size_t index) {
    return reinterpret_cast<Theirs*>(reinterpret_cast<char*>(theirs) + index * stride);
  };
  for (std::size_t i = 0; i < ours.size(); ++i) ours[i] = translated(sized(at(i), name));
  work(ours);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    Theirs whole = sized(at(i), name);
    write_result(ours[i].result, whole);
    write_back(whole, at(i));
  }
}

}  // namespace tokendraw::capi
