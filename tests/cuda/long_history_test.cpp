// Sequences that outgrow their memory on a device.
#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "support/random_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

constexpr int kFewTokens = 12;

// One sequence on the device, and its twin on the CPU.
class Twin {
 public:
  Twin(Settings settings, int prompt_size)
      : host_(Request(std::move(settings), kFewTokens), {.seed = 5}) {
    host_.accept_prompt(random_history(random_, prompt_size, kFewTokens, false));
    device_.join(0, host_);
  }

  // Fills the device's memory but for `room` tokens. From now on every call is part of a graph.
  void replay_until(int room) {
    replays_ = true;
    const Sequence now = device_.read(0);
    accept(
        random_.tokens(now.capacity() - room - static_cast<int>(now.history().size()), kFewTokens));
  }

  void accept(const std::vector<Token>& tokens) {
    const DeviceArray<Token> on_device(tokens);
    queue([&](Stream stream) {
      for (std::size_t i = 0; i < tokens.size(); ++i)
        device_.accept(on_device.data() + i, nullptr, 1, stream);
    });
    host_.accept(tokens);
  }

  // A step, a token from the caller or a draft's round, in turn.
  void advance(int count) {
    for (int i = 0; i < count; ++i) {
      const std::vector<Token> token = random_.tokens(1, kFewTokens);
      const DeviceArray<Token> on_device(token);
      if (i % 5 == 4) {
        accept(token);
        continue;
      }
      std::vector<float> logits(std::size_t{2} * kFewTokens);
      for (float& logit : logits) logit = random_.real(-1, 1);
      const DeviceArray<float> rows(logits);
      if (i % 5 == 3) {
        queue([&](Stream stream) {
          BatchDrafts drafts = drafts_for(step_on(rows, stream));
          drafts.draft_length = 1;
          drafts.tokens = on_device.data();
          verify(device_, drafts);
        });
        verify(cpu_, {.sequence = &host_, .tokens = token, .logits = logits});
      } else {
        queue([&](Stream stream) { device_.step(step_on(rows, stream)); });
        ASSERT_EQ(draws_.read()[0].token, cpu_.sample(host_, logits).token) << "step " << i;
      }
    }
  }

  void roll_back(int count) {
    device_.roll_back(0, count);
    host_.roll_back(count);
  }

  Status next_status() {
    device_.step(step_on(DeviceArray<float>(std::vector<float>(kFewTokens)), nullptr));
    return draws_.read()[0].status;
  }

  Batch& device() { return device_; }
  Sequence& host() { return host_; }

 private:
  void queue(const std::function<void(Stream)>& calls) const {
    replays_ ? as_a_graph(calls) : calls(nullptr);
  }

  BatchStep step_on(const DeviceArray<float>& rows, Stream stream) {
    return {.logits = rows.data(),
            .n_rows = 1,
            .draws = draws_.data(),
            .scratch = scratch_.data(),
            .scratch_bytes = scratch_.size(),
            .stream = stream};
  }

  bool replays_ = false;
  Random random_{1};
  Sequence host_;
  Sampler cpu_{kFewTokens};
  DeviceSampler device_{kFewTokens, 1, {kBackend}};
  DeviceArray<Draw> draws_{2};
  DeviceArray<std::byte> scratch_{verify_scratch_bytes(kFewTokens, 1)};
};

const Settings kWindowed[] = {
    {},
    {.top_k = 5,
     .repeat_penalty = 1.5F,
     .frequency_penalty = 0.1F,
     .dry_multiplier = 2,
     .dry_penalty_last_n = 3000},
    {.mirostat = 2,
     .mirostat_tau = 2,
     .bad_words_ids = {{1, 2}},
     .no_repeat_ngram_size = 3,
     .no_repeat_ngram_window = 50},
    {.dialect = Dialect::vllm,
     .presence_penalty = 1,
     .repeat_last_n = 8,
     .min_tokens = 1 << 20,
     .stop_token_ids = {0, 1, 2}},
};

TEST(LongHistory, GrowsWithDefaultOptionsAndStaysWhole) {
  Twin twin({.repeat_penalty = 1.1F, .repeat_last_n = -1, .dry_multiplier = 1}, 2040);
  ASSERT_EQ(twin.device().read(0).capacity(), 4096);
  twin.accept(std::vector<Token>(2050, 3));
  twin.advance(20);
  EXPECT_TRUE(std::ranges::equal(twin.device().read(0).history(), twin.host().history()));
}

TEST(LongHistory, UnderReplaysItForgetsOnlyWhatNoStageReads) {
  for (const Settings& settings : kWindowed) {
    Twin twin(settings, 2000);
    // Each room makes another kind of call meet the end of the memory.
    for (const int room : {2, 4, 5}) {
      twin.replay_until(room);
      twin.advance(10);
      twin.roll_back(9);
      twin.advance(3);
    }
    Sequence back = Sequence::restore(twin.device().read(0).save());
    ASSERT_GT(back.n_forgotten(), 3000);
    EXPECT_TRUE(
        std::ranges::equal(back.history(), twin.host().history().subspan(back.n_forgotten())));
    const std::vector<float> flat(kFewTokens);
    EXPECT_EQ(Sampler(kFewTokens).draw(back, flat).token,
              Sampler(kFewTokens).draw(twin.host(), flat).token);
    EXPECT_THROW(back.roll_back(static_cast<int>(back.history().size())), Error);
  }
}

TEST(LongHistory, ARollBackToForgottenTokensFailsTheSequence) {
  Twin twin(kWindowed[1], 100);
  twin.replay_until(0);
  twin.advance(1);
  twin.roll_back(static_cast<int>(twin.device().read(0).history().size()) - 2999);
  EXPECT_EQ(twin.next_status(), Status::history_full);
  EXPECT_THROW(static_cast<void>(twin.device().read(0)), Error);
}

TEST(LongHistory, AStageThatReadsItAllAsksForACapacityWhenAGraphIsCaptured) {
  const auto names_dry = testing::ThrowsMessage<Error>(testing::HasSubstr("capacity: dry"));
  const Request request({.dry_multiplier = 1}, kFewTokens);
  Twin twin(request.settings(), 0);
  EXPECT_THAT([&] { twin.replay_until(4090); }, names_dry);
  twin.device().join(0, Sequence(request, {.capacity = 100}));
  twin.replay_until(99);
  EXPECT_THAT([&] { twin.device().join(0, Sequence(request)); }, names_dry);
}

}  // namespace
}  // namespace tokendraw::test
