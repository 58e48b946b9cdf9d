#pragma once

#include "request/compiled.h"
#include "sequence/buffer.h"
#include "tokendraw/sequence.h"

namespace tokendraw {

struct Sequence::Impl {
  Request request;
  Buffer memory;
  SequenceState state;  // points into `memory`
  u64 batch_mark = 0;   // lets a batch notice a sequence that it holds twice

  // The size of `memory`.
  static std::size_t bytes_for(const StateNeeds& needs, i32 capacity);

  // Makes room for `extra` more tokens, or throws and changes nothing. Returns the memory that it
  // outgrew, which the new tokens may lie in.
  Buffer reserve(std::size_t extra);
  [[nodiscard]] const Program& program() const { return request.impl().program; }
};

}  // namespace tokendraw
