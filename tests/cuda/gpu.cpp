// The GPU's side of the tests, and what only a GPU can show.
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "cuda/backend.h"
#include "support/random.h"
#include "tokendraw/plan.h"

namespace tokendraw::test {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw Error(cudaGetErrorString(error));
}

}  // namespace

const Backend kBackend = Backend::cuda;
const double kEffort = 1;

void* device_allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

void device_free(void* memory) { cudaFree(memory); }

void device_copy(void* to, const void* from, std::size_t bytes) {
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  check(cudaDeviceSynchronize());
}

void as_a_graph(const std::function<void(Stream)>& calls) {
  check(cudaDeviceSynchronize());
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  try {
    calls(cudaStreamPerThread);
  } catch (const Error&) {
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    throw;
  }
  check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  cudaGraphExec_t replay = nullptr;
  check(cudaGraphInstantiate(&replay, graph));
  check(cudaGraphLaunch(replay, cudaStreamPerThread));
  check(cudaDeviceSynchronize());
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

namespace {

TEST(Graph, ASamplerCanBeDestroyedWhileAnotherIsCaptured) {
  auto doomed = std::make_unique<DeviceSampler>(100, 1);
  doomed->join(0, Sequence(Request({}, 100)));
  DeviceSampler device(100, 1);
  device.join(0, Sequence(Request({}, 100)));
  const DeviceArray<Token> token(std::vector<Token>{7});
  as_a_graph([&](Stream stream) {
    doomed.reset();
    device.accept(token.data(), nullptr, 1, stream);
  });
  EXPECT_EQ(device.read(0).history().size(), 1U);
}

TEST(Graph, OneCapturedStepServesSequencesThatJoinLeaveAndRollBack) {
  constexpr int kVocab = 50'257;
  constexpr int kRows = 3;
  Random random(1);
  std::vector<float> logits(std::size_t{kVocab} * kRows);
  for (float& logit : logits) logit = static_cast<float>(4 * random.normal());
  const Request first({.seed = 1, .top_k = 5, .repeat_penalty = 1.5F, .dry_multiplier = 1}, kVocab);
  const Request later({.seed = 2, .top_p = 0.9F, .mirostat = 2}, kVocab);

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  DeviceSampler device(kVocab, kRows);
  const DeviceArray<float> rows(logits);
  const DeviceArray<Token> tokens(kRows);
  const DeviceArray<std::byte> scratch(device.scratch_bytes(kRows));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  device.step({.logits = rows.data(),
               .n_rows = kRows,
               .tokens = tokens.data(),
               .scratch = scratch.data(),
               .scratch_bytes = scratch.size(),
               .stream = stream});
  check(cudaStreamEndCapture(stream, &graph));
  std::size_t n_nodes = 0;
  check(cudaGraphGetNodes(graph, nullptr, &n_nodes));
  EXPECT_EQ(n_nodes, 1U);
  check(cudaGraphInstantiate(&replay, graph));

  Sampler cpu(kVocab);
  std::vector<Sequence> expected(kRows, Sequence(first, {.capacity = 100}));
  for (int row = 0; row < kRows; ++row) device.join(row, expected[row], stream);
  for (int step = 0; step < 60; ++step) {
    if (step == 20) {
      device.leave(1, stream);
      expected[1] = Sequence(later);
      device.join(1, expected[1], stream);
    }
    if (step == 40) {
      for (int row = 0; row < kRows; ++row) {
        device.roll_back(row, 7, stream);
        expected[row].roll_back(7);
      }
    }
    check(cudaGraphLaunch(replay, stream));
    for (int row = 0; row < kRows; ++row) {
      cpu.sample(expected[row],
                 std::span<const float>(logits).subspan(std::size_t{kVocab} * row, kVocab));
    }
  }
  for (int row = 0; row < kRows; ++row) {
    EXPECT_TRUE(std::ranges::equal(device.read(row, stream).history(), expected[row].history()));
  }
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
}

TEST(Graph, OneCapturedVerificationServesEveryRound) {
  constexpr int kVocab = 50'257;
  Random random(2);
  std::vector<float> logits(std::size_t{kVocab} * 3);
  for (float& logit : logits) logit = static_cast<float>(random.normal());
  const std::vector<Token> draft{7, 7};
  for (std::size_t row = 0; row < 3; ++row) logits[row * kVocab + 7] = 12;
  const DeviceArray<float> rows(logits);
  const DeviceArray<Token> tokens(draft);
  const Request request({.seed = 1, .top_p = 0.95F, .presence_penalty = 0.2F}, kVocab);

  for (const Verification mode : {Verification::shared_noise, Verification::block}) {
    PlannedSampler target(
        request, {.draft_length = 2, .verification = mode, .sampler = {.backend = kBackend}});
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
    target.verify({.n_sequences = 1,
                   .draft_length = 2,
                   .tokens = tokens.data(),
                   .logits = rows.data(),
                   .stream = cudaStreamPerThread});
    check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    check(cudaGraphInstantiate(&replay, graph));

    Sampler cpu(kVocab);
    Sequence expected(request);
    for (int round = 0; round < 30; ++round) {
      check(cudaGraphLaunch(replay, cudaStreamPerThread));
      verify(cpu, {.sequence = &expected, .tokens = draft, .logits = logits}, mode);
    }
    EXPECT_TRUE(std::ranges::equal(target.device().read(0, cudaStreamPerThread).history(),
                                   expected.history()));
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
  }
}

TEST(Offsets, TheLastRowMayStartPastTwoToThe31) {
  constexpr int kVocab = 1000;
  constexpr std::int64_t kStride = (std::int64_t{1} << 31) + 8;
  const DeviceArray<std::uint16_t> rows(kStride + kVocab);
  std::vector<std::uint16_t> row(kVocab);
  row[17] = 0x4000;
  device_copy(rows.data(), row.data(), 2 * row.size());
  row[912] = 0x4100;
  device_copy(rows.data() + kStride, row.data(), 2 * row.size());
  DeviceSampler device(kVocab, 2);
  for (const int slot : {0, 1}) device.join(slot, Sequence(Request({.temperature = 0}, kVocab)));
  const DeviceArray<Token> tokens(2);
  const DeviceArray<std::byte> scratch(device.scratch_bytes(2));
  device.step({.logits = rows.data(),
               .type = DType::bf16,
               .n_rows = 2,
               .row_stride = kStride,
               .tokens = tokens.data(),
               .scratch = scratch.data(),
               .scratch_bytes = scratch.size()});
  EXPECT_EQ(tokens.read(), (std::vector<Token>{17, 912}));
}

}  // namespace
}  // namespace tokendraw::test
