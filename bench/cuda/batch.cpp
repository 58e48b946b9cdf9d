#include "batch.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "flashinfer.h"
#include "kernels.h"

namespace tokendraw::bench {
namespace {

constexpr int kCheckedSteps = 3;
constexpr int kCheckedRows = 12;

}  // namespace

Batch::Batch(const SourceRows& sources, std::int32_t n_rows, const Timer& timer)
    : sources_(sources),
      n_rows_(n_rows),
      timer_(timer),
      device_sources_(SourceRows::kCount * sources.row_bytes(), timer.stream()),
      logits_(n_rows * sources.row_bytes(), timer.stream()),
      tokens_(n_rows, timer.stream()) {
  device_sources_.upload(sources.data(), timer.stream());
}

void Batch::fill(int first) const {
  launch_tile(device_sources_.data(), SourceRows::kCount, first, logits_.data(), n_rows_,
              sources_.row_bytes(), timer_.stream());
  static_assert(kNoToken == -1);
  CHECK_CUDA(cudaMemsetAsync(tokens_.data(), 0xFF, tokens_.bytes(), timer_.stream()));
}

std::vector<Token> Batch::tokens() const {
  std::vector<Token> tokens(n_rows_);
  tokens_.download(tokens.data(), timer_.stream());
  return tokens;
}

std::vector<int> Batch::checked_rows(int about) const {
  std::vector<int> rows;
  // An odd step meets different source rows.
  for (int row = n_rows_ - 1; row >= 0; row -= (n_rows_ / about) | 1) rows.push_back(row);
  return rows;
}

double Batch::read_us() const {
  return timer_.median_us([&](int repetition) { fill(repetition); },
                          [&] { launch_read(logits_.data(), logits_.bytes(), timer_.stream()); });
}

std::optional<double> Batch::tokendraw_us(std::span<const RowRequest> requests,
                                          std::span<const Token> history,
                                          const DeviceOptions& options) const {
  constexpr int kSteps = kCheckedSteps + Timer::kWarmUps + Timer::kRepetitions;
  cudaStream_t stream = timer_.stream();
  DeviceSampler device(sources_.n_vocab, n_rows_, options);
  std::vector<Sequence> sequences;
  std::vector<RowOptions> asks;
  DeviceStep step{.logits = logits_.data(),
                  .type = sources_.type,
                  .n_rows = n_rows_,
                  .tokens = tokens_.data(),
                  .stream = stream};
  bool has_outputs = false;
  for (int row = 0; row < n_rows_; ++row) {
    const RowRequest& own = requests[row % requests.size()];
    sequences.emplace_back(
        own.request,
        SequenceOptions{.capacity = static_cast<std::int32_t>(history.size()) + kSteps + 1,
                        .seed = row});
    sequences.back().accept_prompt(history);
    device.join(row, sequences.back(), stream);
    asks.push_back(own.asks);
    step.top_size = std::max(step.top_size, own.asks.top);
    step.kept_size = std::max(step.kept_size, own.asks.kept);
    has_outputs |= own.asks.kept > 0 || own.asks.logprobs != LogProbs::none;
  }
  const DeviceArray<std::byte> scratch(device.scratch_bytes(n_rows_), stream);
  const DeviceArray<RowOptions> row_options(n_rows_, stream);
  const DeviceArray<Draw> draws(n_rows_, stream);
  const DeviceArray<std::int32_t> ranks(n_rows_, stream);
  const DeviceArray<Candidate> top(std::size_t{1} * n_rows_ * step.top_size, stream);
  const DeviceArray<Candidate> kept(std::size_t{1} * n_rows_ * step.kept_size, stream);
  step.scratch = scratch.data();
  step.scratch_bytes = scratch.bytes();
  if (has_outputs) {
    row_options.upload(asks.data(), stream);
    step.row_options = row_options.data();
    step.draws = draws.data();
    step.ranks = ranks.data();
    step.top = top.data();
    step.kept = kept.data();
  }

  Sampler cpu(sources_.n_vocab);
  std::vector<Draw> described(n_rows_);
  // Where the requests differ, every row is checked.
  const std::vector<int> checked = checked_rows(requests.size() > 1 ? n_rows_ : kCheckedRows);
  for (int i = 0; i < kCheckedSteps; ++i) {
    fill(i);
    device.step(step);
    const std::vector<Token> drawn = tokens();
    draws.download(described.data(), stream);
    for (const int row : checked) {
      const Draw expected =
          cpu.sample(sequences[row], sources_[i + row], {.logprobs = asks[row].logprobs});
      if (drawn[row] == expected.token && described[row].logprob == expected.logprob) continue;
      std::fprintf(stderr, "row %d, step %d: the device drew %d at %g, and the CPU %d at %g\n", row,
                   i, drawn[row], described[row].logprob, expected.token, expected.logprob);
      return std::nullopt;
    }
  }

  const double time =
      timer_.median_us([&](int repetition) { fill(repetition); }, [&] { device.step(step); });
  if (std::ranges::count(tokens(), kNoToken) == 0) return time;
  std::fprintf(stderr, "a row of the last timed step has no token\n");
  return std::nullopt;
}

std::optional<double> Batch::verify_us(const Request& request, int draft_length, Verification mode,
                                       const DeviceOptions& options) const {
  constexpr int kRounds = 1 + Timer::kWarmUps + Timer::kRepetitions;
  cudaStream_t stream = timer_.stream();
  const int n_sequences = n_rows_ / (draft_length + 1);
  DeviceSampler device(sources_.n_vocab, n_sequences, options);
  Sampler cpu(sources_.n_vocab);
  std::vector<Token> drafted;
  std::vector<Token> expected;
  for (int index = 0; index < n_sequences; ++index) {
    Sequence sequence(request, {.capacity = kRounds * (draft_length + 1) + 1, .seed = index});
    device.join(index, sequence, stream);
    std::vector<float> rows;
    for (int i = 0; i <= draft_length; ++i) {
      const std::span<const float> row = sources_[index * (draft_length + 1) + i];
      rows.insert(rows.end(), row.begin(), row.end());
      if (i < draft_length)
        drafted.push_back(static_cast<Token>(std::ranges::max_element(row) - row.begin()));
    }
    const Draft draft{
        .sequence = &sequence, .tokens = std::span(drafted).last(draft_length), .logits = rows};
    verify(cpu, draft, mode);
    expected.insert(expected.end(), sequence.history().begin(), sequence.history().end());
    expected.resize(std::size_t{1} * (index + 1) * (draft_length + 1), kNoToken);
  }
  const DeviceArray<Token> draft_tokens(drafted.size(), stream);
  draft_tokens.upload(drafted.data(), stream);
  const DeviceArray<std::byte> scratch(verify_scratch_bytes(sources_.n_vocab, n_sequences), stream);
  const BatchDrafts drafts{.n_sequences = n_sequences,
                           .draft_length = draft_length,
                           .tokens = draft_tokens.data(),
                           .logits = logits_.data(),
                           .type = sources_.type,
                           .new_tokens = tokens_.data(),
                           .scratch = scratch.data(),
                           .scratch_bytes = scratch.bytes(),
                           .stream = stream};
  const auto graph = capture(stream, [&] { verify(device, drafts, mode); });
  const auto replay = [&] { CHECK_CUDA(cudaGraphLaunch(graph.get(), stream)); };
  fill(0);
  replay();
  if (tokens() == expected) return timer_.median_us([](int) {}, replay);
  std::fprintf(stderr, "the device's new tokens are not the CPU's\n");
  return std::nullopt;
}

// The peer has its own noise, ties and rounding, so its tokens need only reach the least logit
// that slightly wider cuts keep.
bool Batch::within_cuts(Settings settings) const {
  settings.top_p = std::min(1.0F, settings.top_p + 0.02F);
  settings.min_p *= 0.98F;
  Sequence sequence(Request(settings, sources_.n_vocab));
  Sampler cpu(sources_.n_vocab);
  std::vector<float> processed(sources_.n_vocab);
  const std::vector<Token> drawn = tokens();
  for (const int row : checked_rows(kCheckedRows)) {
    const std::span<const float> logits = sources_[row];
    cpu.draw(sequence, logits, {.processed = processed});
    float least = INFINITY;
    for (std::size_t id = 0; id < logits.size(); ++id) {
      if (std::isfinite(processed[id])) least = std::min(least, logits[id]);
    }
    if (drawn[row] >= 0 && drawn[row] < sources_.n_vocab && logits[drawn[row]] >= least) continue;
    std::fprintf(stderr, "row %d: FlashInfer drew %d, which the chain removes\n", row, drawn[row]);
    return false;
  }
  return true;
}

#ifdef TOKENDRAW_FLASHINFER
std::optional<double> Batch::flashinfer_us(const Settings& settings) const {
  cudaStream_t stream = timer_.stream();
  const DeviceArray<std::uint64_t> seed(1, stream);
  const FlashInfer peer({.logits = logits_.data(),
                         .bf16 = sources_.type == DType::bf16,
                         .n_rows = static_cast<std::uint32_t>(n_rows_),
                         .n_vocab = static_cast<std::uint32_t>(sources_.n_vocab),
                         .temperature = static_cast<float>(settings.temperature),
                         .top_k = static_cast<std::uint32_t>(settings.top_k),
                         .top_p = settings.top_p,
                         .min_p = settings.min_p,
                         .seed = seed.data(),
                         .tokens = tokens_.data()},
                        stream);
  fill(0);
  peer.launch();  // loads its kernels ahead of the capture
  const auto graph = capture(stream, [&] { peer.launch(); });
  const auto replay = [&] { CHECK_CUDA(cudaGraphLaunch(graph.get(), stream)); };

  fill(0);
  replay();
  if (!within_cuts(settings)) return std::nullopt;
  return timer_.median_us(
      [&](int repetition) {
        fill(repetition);
        CHECK_CUDA(cudaMemsetAsync(seed.data(), repetition, seed.bytes(), stream));
      },
      replay);
}
#endif

}  // namespace tokendraw::bench
