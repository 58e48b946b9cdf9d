#include "timer.h"

#include <cupti.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels.h"

#define CHECK_CUPTI(call) check_cupti((call), #call)

namespace tokendraw::bench {
namespace {

constexpr std::size_t kRecordBufferBytes = 1 << 20;
constexpr std::size_t kFlushesOfL2 = 4;

struct Kernel {
  enum class Role { opening, closing, other };

  std::uint64_t start;
  std::uint64_t end;
  Role role;
};

// CUPTI delivers records on a thread of its own, to functions that take no argument of ours.
std::mutex trace_mutex;
std::vector<Kernel> trace;

void check_cupti(CUptiResult status, const char* call) {
  if (status == CUPTI_SUCCESS) return;
  const char* text = "unknown error";
  cuptiGetResultString(status, &text);
  throw std::runtime_error(std::string(call) + ": " + text);
}

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = static_cast<std::uint8_t*>(std::calloc(kRecordBufferBytes, 1));
  *size = kRecordBufferBytes;
  *max_records = 0;
}

void CUPTIAPI take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*size*/, std::size_t used) {
  const std::scoped_lock lock(trace_mutex);
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel10*>(record);
    const std::string_view name = kernel->name != nullptr ? kernel->name : "";
    trace.push_back({kernel->start, kernel->end,
                     name == kOpeningKernel   ? Kernel::Role::opening
                     : name == kClosingKernel ? Kernel::Role::closing
                                              : Kernel::Role::other});
  }
  std::free(buffer);
}

// The kernels that ran since the last call, by start time. The device must be idle.
std::vector<Kernel> take_trace() {
  CHECK_CUPTI(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  const std::scoped_lock lock(trace_mutex);
  std::ranges::sort(trace, {}, &Kernel::start);
  return std::exchange(trace, {});
}

std::vector<double> call_times_us(const std::vector<Kernel>& kernels) {
  std::vector<double> times;
  std::vector<Kernel> call;
  for (const Kernel& kernel : kernels) {
    if (kernel.role == Kernel::Role::other) {
      call.push_back(kernel);
      continue;
    }
    if (kernel.role == Kernel::Role::closing && !call.empty()) {
      times.push_back((std::ranges::max(call, {}, &Kernel::end).end - call.front().start) / 1e3);
    }
    call.clear();
  }
  return times;
}

Owner<cudaStream_t> start_tracing() {
  CHECK_CUPTI(cuptiActivityRegisterCallbacks(lend_buffer, take_buffer));
  CHECK_CUPTI(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  cudaStream_t stream = nullptr;
  CHECK_CUDA(cudaStreamCreate(&stream));
  return {stream, cudaStreamDestroy};
}

}  // namespace

Timer::Timer(const cudaDeviceProp& device)
    : stream_(start_tracing()), flush_(kFlushesOfL2 * device.l2CacheSize, stream()) {}

double Timer::median_us(const std::function<void(int)>& prepare,
                        const std::function<void()>& call) const {
  for (int repetition = 0; repetition < kWarmUps + kRepetitions; ++repetition) {
    prepare(repetition);
    launch_opening(flush_.data(), flush_.bytes(), stream());
    call();
    launch_closing(stream());
  }
  CHECK_CUDA(cudaDeviceSynchronize());
  std::vector<double> times = call_times_us(take_trace());
  if (times.size() != kWarmUps + kRepetitions) {
    throw std::runtime_error("CUPTI recorded " + std::to_string(times.size()) + " calls of " +
                             std::to_string(kWarmUps + kRepetitions));
  }
  std::sort(times.begin() + kWarmUps, times.end());
  return times[kWarmUps + kRepetitions / 2];
}

}  // namespace tokendraw::bench
