// Kernel time from CUPTI's activity records, with a cold L2.
#pragma once

#include <functional>

#include "runtime.h"

namespace tokendraw::bench {

// A process may have one.
class Timer {
 public:
  static constexpr int kWarmUps = 2;
  static constexpr int kRepetitions = 48;

  explicit Timer(const cudaDeviceProp& device);

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }

  // The median time from the start of the first kernel that `call` queues to the end of its last.
  // `prepare` gets the repetition's number, and runs before the flush.
  double median_us(const std::function<void(int)>& prepare,
                   const std::function<void()>& call) const;

 private:
  Owner<cudaStream_t> stream_;
  DeviceArray<std::byte> flush_;
};

}  // namespace tokendraw::bench
