#include <gtest/gtest.h>

#include <cstring>

#include "cuda/backend.h"

namespace tokendraw::test {

const Backend kBackend = Backend::cuda_emulated;
const double kEffort = 0.1;

void* device_allocate(std::size_t bytes) { return ::operator new(bytes); }
void device_free(void* memory) { ::operator delete(memory); }
void device_copy(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void as_a_graph(const std::function<void(Stream)>& calls) {
  int any_stream = 0;
  calls(&any_stream);
}

namespace {

TEST(Cuda, WithoutAGpuIsRefusedByName) {
  try {
    const DeviceSampler sampler(100, 1);
    GTEST_SKIP() << "this machine has a GPU";
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find("cuda"), std::string_view::npos) << error.what();
  }
}

}  // namespace
}  // namespace tokendraw::test
