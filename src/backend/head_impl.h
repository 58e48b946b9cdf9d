#pragma once

#include <optional>

#include "backend/cpu/head/host_head.h"
#include "backend/cuda/head/device_head.h"

namespace tokendraw {

struct Head::Impl {
  bool from_cache = false;
  std::optional<cpu::HostHead> host;  // this or the next
  std::unique_ptr<cuda::DeviceHead> device;
};

// Row `index` of a step's logits, or of its hidden states. The step has been completed.
inline Logits row_of(const BatchStep& step, i64 index, i32 n_vocab) {
  const i64 offset = index * step.row_stride * static_cast<i64>(size_of(step.type));
  Logits row(static_cast<const std::byte*>(step.logits) + offset,
             step.head != nullptr ? step.head->layer().width : n_vocab, step.type);
  row.head = step.head;
  return row;
}

}  // namespace tokendraw
