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

std::vector<int> Batch::checked_rows() const {
  std::vector<int> rows;
  // An odd step meets different source rows.
  for (int row = n_rows_ - 1; row >= 0; row -= (n_rows_ / kCheckedRows) | 1) rows.push_back(row);
  return rows;
}

double Batch::read_us() const {
  return timer_.median_us([&](int repetition) { fill(repetition); },
                          [&] { launch_read(logits_.data(), logits_.bytes(), timer_.stream()); });
}

std::optional<double> Batch::tokendraw_us(const Settings& settings, std::span<const Token> history,
                                          const DeviceOptions& options) const {
  constexpr int kSteps = kCheckedSteps + Timer::kWarmUps + Timer::kRepetitions;
  Sequence start(Request(settings, sources_.n_vocab),
                 {.capacity = static_cast<std::int32_t>(history.size()) + kSteps + 1});
  start.accept_prompt(history);

  DeviceSampler device(sources_.n_vocab, n_rows_, options);
  for (int row = 0; row < n_rows_; ++row) {
    start.set_seed(row);
    device.join(row, start, timer_.stream());
  }
  const DeviceArray<std::byte> scratch(device.scratch_bytes(n_rows_), timer_.stream());
  const DeviceStep step{.logits = logits_.data(),
                        .type = sources_.type,
                        .n_rows = n_rows_,
                        .tokens = tokens_.data(),
                        .scratch = scratch.data(),
                        .scratch_bytes = scratch.bytes(),
                        .stream = timer_.stream()};

  std::vector<std::vector<Token>> drawn;
  for (int i = 0; i < kCheckedSteps; ++i) {
    fill(i);
    device.step(step);
    drawn.push_back(tokens());
  }
  Sampler cpu(sources_.n_vocab);
  for (const int row : checked_rows()) {
    Sequence sequence = start;
    sequence.set_seed(row);
    for (int i = 0; i < kCheckedSteps; ++i) {
      const Token expected = cpu.sample(sequence, sources_[i + row]).token;
      if (drawn[i][row] == expected) continue;
      std::fprintf(stderr, "row %d, step %d: the device drew %d and the CPU %d\n", row, i,
                   drawn[i][row], expected);
      return std::nullopt;
    }
  }

  const double time =
      timer_.median_us([&](int repetition) { fill(repetition); }, [&] { device.step(step); });
  if (std::ranges::count(tokens(), kNoToken) == 0) return time;
  std::fprintf(stderr, "a row of the last timed step has no token\n");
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
  for (const int row : checked_rows()) {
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
