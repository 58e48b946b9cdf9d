// What the library must do to share a thread with a host program's own use of CUDA.
#pragma once

#include <cudaTypedefs.h>
#include <cuda_runtime.h>

#include <string>

#include "tokendraw/types.h"

namespace tokendraw::cuda {

inline void check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // so that the host's own next check does not see it
  throw Error(std::string("cuda: ") + what + ": " + cudaGetErrorString(error));
}

// The context that a runtime was made in. The caller may since have moved on to another device.
// cudaSetDevice cannot switch back: a thread that never used CUDA reports device 0, and setting
// that would make a context there. The driver's stack of contexts has no such effect.
class Context {
 public:
  // The runtime has been used on this thread.
  static Context current() {
    Context made;
    look_up("cuCtxGetCurrent", made.get_);
    look_up("cuCtxPushCurrent", made.push_);
    look_up("cuCtxPopCurrent", made.pop_);
    made.get_(&made.handle_);
    return made;
  }

  // Makes it current for a while.
  class Scope {
   public:
    explicit Scope(const Context& context) : context_(&context) {
      CUcontext before = nullptr;
      context.get_(&before);
      pushed_ = before != context.handle_ && context.push_(context.handle_) == CUDA_SUCCESS;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      CUcontext popped = nullptr;
      if (pushed_) context_->pop_(&popped);
    }

   private:
    const Context* context_;
    bool pushed_;
  };

 private:
  // The library does not link the driver, so that it loads on a machine with none.
  template <class Function>
  static void look_up(const char* name, Function& function) {
    constexpr unsigned kVersion = 12000;
    check(cudaGetDriverEntryPointByVersion(name, reinterpret_cast<void**>(&function), kVersion,
                                           cudaEnableDefault),
          name);
    if (function == nullptr) throw Error(std::string("cuda: the driver lacks ") + name);
  }

  CUcontext handle_ = nullptr;
  PFN_cuCtxGetCurrent_v4000 get_ = nullptr;
  PFN_cuCtxPushCurrent_v4000 push_ = nullptr;
  PFN_cuCtxPopCurrent_v4000 pop_ = nullptr;
};

// While any stream is being captured, CUDA by default refuses to allocate, free or wait on others,
// and spoils that capture. This lifts the rule for calls that are no part of it.
class BesideCaptures {
 public:
  BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace tokendraw::cuda
