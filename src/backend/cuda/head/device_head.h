// A head whose weights are on a device. It keeps its screen there, and queues its kernels.
#pragma once

#include "backend/cpu/head/stored_screen.h"
#include "backend/cuda/host/runtime.h"

namespace tokendraw::cuda {

// Arguments have been checked.
class DeviceHead {
 public:
  DeviceHead(Backend backend, const Matrix& weights, const Finish& finish, bool is_draft);

  // The layer in host memory, to make a screen from.
  struct HostCopy {
    Buffer memory;
    std::vector<float> bias;
    Matrix weights;
    Finish finish;
  };

  [[nodiscard]] HostCopy download() const;
  void upload(const cpu::StoredScreen& screen);

  [[nodiscard]] std::size_t scratch_bytes(i32 n_rows) const;
  void write_logits(const Logits& hidden, i64 count, float* out, Stream stream) const;

  // Queues the kernels for `count` rows of a launch, from its first_row on. Returns the step that
  // follows them. The head's scratch is the first scratch_bytes of `scratch`, and any masks have
  // been copied to the launch's own.
  StepLaunch narrow(Runtime& runtime, const StepLaunch& launch, i32 count,
                    std::byte* scratch) const;

  void describe(Head::Info& info) const;

 private:
  std::unique_ptr<Runtime> runtime_;
  HeadRows rows_;  // with all that no call changes
  Head::Info info_;
  DeviceMemory screen_;
};

}  // namespace tokendraw::cuda
