// Sequences that rewind and change phase inside a device's batch, beside the same on the CPU.
#include <gtest/gtest.h>

#include "cuda/backend.h"
#include "support/text_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

class Steering : public testing::TestWithParam<int> {};

TEST_P(Steering, ADevicesBatchEqualsTheCpus) {
  constexpr int kRows = 4;
  Random random(GetParam());
  const TextCase given(random, {"<", ">", "a", "B", "b", "é"}, 400);
  const std::string tags = R"({"seed": 1, "thinking_start_tags": "<<", "thinking_end_tags": ">", )";
  const Request requests[kRows] = {
      given.request(R"({"seed": 1, "top_k": 8, "banned_strings": ["ab", "é<a", ">b>"]})"),
      given.request(R"({"seed": 2, "mirostat": 2, "banned_strings": ["ab", "é<a", ">b>"]})"),
      given.request(
          tags +
          R"("top_k": 3, "post_thinking": {"top_k": 0, "top_p": 0.6, "banned_strings": "bb"}})"),
      given.request(
          tags + R"("thinking_budget": 2, "post_thinking": {"repeat_penalty": 3, "min_p": 0.3}})")};
  Batch host(given.size(), kRows);
  Batch device(given.size(), kRows, {.backend = kBackend, .blocks_per_row = GetParam()});
  for (int row = 0; row < kRows; ++row) {
    for (Batch* batch : {&host, &device})
      batch->join(row, Sequence(requests[row], {.can_rewind = true}));
  }
  const DeviceArray<std::byte> scratch(verify_scratch_bytes(given.size(), kRows));
  DeviceArray<Token> tokens(kRows);
  int n_rewinds = 0;
  for (int step = 0; step < 40; ++step) {
    std::vector<float> rows;
    for (int row = 0; row < kRows; ++row) {
      const std::vector<float> logits = given.row_after(host.sequence(row).history(), 60);
      rows.insert(rows.end(), logits.begin(), logits.end());
    }
    const DeviceArray<float> logits(rows);
    std::vector<Token> expected(kRows);
    // Every third step draws without accepting, so that the caller changes the phase.
    const bool accepts = step % 3 != 0;
    host.step(
        {.logits = rows.data(), .n_rows = kRows, .accept = accepts, .tokens = expected.data()});
    device.step({.logits = logits.data(),
                 .n_rows = kRows,
                 .accept = accepts,
                 .tokens = tokens.data(),
                 .scratch = scratch.data(),
                 .scratch_bytes = scratch.size()});
    ASSERT_EQ(tokens.read(), expected) << "step " << step;
    if (!accepts) {
      host.accept(expected.data(), nullptr, kRows);
      device.accept(tokens.data(), nullptr, kRows);
    }
    for (int row = 0; row < kRows; ++row) {
      const int take_back = Draw{.token = expected[row]}.take_back();
      n_rewinds += take_back > 0 ? 1 : 0;
      for (Batch* batch : {&host, &device})
        batch->roll_back(row, !accepts ? take_back : step == 20 ? 3 : 0);
    }
  }
  EXPECT_GT(n_rewinds, 0);
  // The others go on using the tables that this one shared.
  device.leave(0);
  for (int row = 1; row < kRows; ++row) {
    EXPECT_TRUE(std::ranges::equal(device.read(row).history(), host.sequence(row).history()));
    EXPECT_EQ(device.read(row).n_held(), host.sequence(row).n_held());
  }
}

INSTANTIATE_TEST_SUITE_P(BlocksPerRow, Steering, testing::Values(1, 2));

}  // namespace
}  // namespace tokendraw::test
