// Times the CUDA back end beside its goals, and prints Markdown tables.
#include <algorithm>
#include <cstdio>
#include <ranges>
#include <string_view>

#include "batch.h"
#include "cases.h"
#include "kernels.h"
#include "multiples.h"

namespace tokendraw::bench {
namespace {

constexpr const char* kUsage = R"(usage: tokendraw-bench-cuda [options] [FILTER...]

Runs the cases that any filter matches. A filter is parts of a name, joined by commas, that must
all be there: `/usual/real/,/b1/` matches /usual/real/bf16/v128256/b1/. `/multiples/` matches every
stage, output and kind of verification, each timed as a multiple of the usual chain.

  --logits FILE       real rows (.cache/logits/xlm-roberta.npy)
  --history FILE      real tokens (.cache/logits/history.json)
  --blocks-per-row N  split each row over 1, 2, 4 or 8 blocks
  --no-peer           leave FlashInfer out
  --list              print the names, and run nothing
)";

#ifdef TOKENDRAW_FLASHINFER
constexpr bool kHasPeer = true;
#else
constexpr bool kHasPeer = false;
#endif

struct Options {
  std::string logits = ".cache/logits/xlm-roberta.npy";
  std::string history = ".cache/logits/history.json";
  DeviceOptions device;
  bool peer = true;
  bool list = false;
  std::vector<std::string_view> filters;
};

std::optional<Options> parse_options(std::span<char*> words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const bool has_value = i + 1 < words.size();
    if (word == "--logits" && has_value) {
      options.logits = words[++i];
    } else if (word == "--history" && has_value) {
      options.history = words[++i];
    } else if (word == "--blocks-per-row" && has_value) {
      options.device.blocks_per_row = std::stoi(words[++i]);
    } else if (word == "--no-peer") {
      options.peer = false;
    } else if (word == "--list") {
      options.list = true;
    } else if (word.starts_with('-')) {
      return std::nullopt;
    } else {
      options.filters.push_back(word);
    }
  }
  return options;
}

bool matches(const std::vector<std::string_view>& filters, const std::string& name) {
  return filters.empty() || std::ranges::any_of(filters, [&](std::string_view filter) {
           return std::ranges::all_of(std::views::split(filter, ','), [&](auto part) {
             return name.find(std::string(part.begin(), part.end())) != std::string::npos;
           });
         });
}

const char* verdict(bool met) { return met ? "met" : "MISSED"; }

void print_heading(const Chain& chain) {
  std::printf("\n### %s\n\n| Case | One read, µs | tokendraw, µs | ", chain.name.c_str());
  if (chain.history > 0) {
    std::printf("Without history, µs | Added, goal %.0f%% |\n|---|---|---|---|---|\n",
                kMostAddedPercent);
  } else {
    std::printf("Goal, µs | FlashInfer, µs | Speed-up, goal %.0f |\n|---|---|---|---|---|---|\n",
                kLeastSpeedUp);
  }
}

// Prints the cells after the case's own time. Returns whether the tokens were right.
bool compare(const Case& one, const Batch& batch, double time, const Options& options) {
  if (one.chain.history > 0) {
    const RowRequest usual{Request(usual_chain().settings, one.n_vocab)};
    const auto plain = batch.tokendraw_us({&usual, 1}, {}, options.device);
    if (!plain) return false;
    const double added = 100 * (time / *plain - 1);
    std::printf(" %.1f | %.0f%% %s |", *plain, added, verdict(added <= kMostAddedPercent));
    return true;
  }
  if (const auto goal = one.goal_us()) std::printf(" %.1f %s", *goal, verdict(time <= *goal));
  std::printf(" |");
  if constexpr (kHasPeer) {
    if (options.peer) {
      const auto peer = batch.flashinfer_us(one.chain.settings);
      if (!peer) return false;
      std::printf(" %.1f | %.1f %s |", *peer, *peer / time, verdict(*peer / time >= kLeastSpeedUp));
    }
  }
  return true;
}

int run(const Options& options) {
  const auto is_wanted = [&](const std::string& name) { return matches(options.filters, name); };
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [&](const Case& one) { return !is_wanted(one.name()); });
  std::vector<std::string> names = names_of_multiples();
  std::erase_if(names, std::not_fn(is_wanted));
  for (const Case& one : cases) names.push_back(one.name());
  if (names.empty()) throw Error("no case matches; --list prints their names");
  if (options.list) {
    for (const std::string& name : names) std::puts(name.c_str());
    return 0;
  }
  Inputs inputs(options.logits, options.history);
  cudaDeviceProp device{};
  CHECK_CUDA(cudaGetDeviceProperties(&device, 0));
  const Timer timer(device);
  std::printf("%s. Kernel time with a cold L2, median of %d. An empty kernel takes %.1f µs.\n",
              device.name, Timer::kRepetitions,
              timer.median_us([](int) {}, [&] { launch_empty(timer.stream()); }));

  int status = time_multiples(inputs, timer, options.device, is_wanted) ? 0 : 1;
  std::string_view heading;
  for (const Case& one : cases) {
    if (heading != one.chain.name) print_heading(one.chain);
    heading = one.chain.name;
    const Batch batch(inputs.rows(one.shape, one.n_vocab, one.type), one.n_rows, timer);
    std::printf("| %s | %.1f |", one.name().c_str(), batch.read_us());
    const RowRequest request{Request(one.chain.settings, one.n_vocab)};
    const auto time = batch.tokendraw_us(
        {&request, 1}, inputs.history(one.chain.history, one.n_vocab), options.device);
    if (time) std::printf(" %.1f |", *time);
    if (!time || !compare(one, batch, *time, options)) {
      std::printf(" WRONG TOKENS |");
      status = 1;
    }
    std::puts("");
    std::fflush(stdout);
  }
  return status;
}

}  // namespace
}  // namespace tokendraw::bench

int main(int argc, char** argv) try {
  using namespace tokendraw::bench;
  if (const auto options = parse_options({argv + 1, argv + argc})) return run(*options);
  std::fputs(kUsage, stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tokendraw-bench-cuda: %s\n", error.what());
  return 2;
}
