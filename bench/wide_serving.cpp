// The wide suite's batches, through each interface, and what a server does for each request.
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "io/npy.h"
#include "io/text.h"
#include "model/hub.h"
#include "stock/chain.h"
#include "timing/one_read.h"
#include "tokendraw/plan.h"
#include "tokendraw/tokendraw.h"
#include "wide.h"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kBatchWidth = 32'000;
const std::string kRequest = R"({"seed": 1, )" + kDefaultChain + "}";

// Draws for every row, and gives the last row's token.
using Batch = std::function<Token()>;

Batch batch_in_cpp(const Rows& rows, std::int32_t threads) {
  const auto sampler = std::make_shared<Sampler>(kBatchWidth, SamplerOptions{.threads = threads});
  const auto sequences = std::make_shared<std::vector<Sequence>>(
      rows.count(), Sequence(Request::from_json(kRequest, kBatchWidth)));
  std::vector<BatchRow> batch(rows.count());
  for (std::size_t i = 0; i < batch.size(); ++i) batch[i] = {&(*sequences)[i], rows[i]};
  return [sampler, sequences, batch]() mutable {
    sampler->sample(batch);
    return batch.back().result.token;
  };
}

void require(tokendraw_result result) {
  if (result != TOKENDRAW_OK) throw Error(tokendraw_last_error());
}

template <class Handle, class Make>
std::shared_ptr<Handle> owned(void (*free)(Handle*), Make make) {
  Handle* handle = nullptr;
  require(make(&handle));
  return {handle, free};
}

Batch batch_in_c(const Rows& rows, std::int32_t threads) {
  const tokendraw_sampler_options options{.struct_size = sizeof(options), .threads = threads};
  const auto sampler = owned(tokendraw_sampler_free, [&](auto out) {
    return tokendraw_sampler_new(kBatchWidth, &options, out);
  });
  const auto request = owned(tokendraw_request_free, [&](auto out) {
    return tokendraw_request_new_from_json(kRequest.data(), kRequest.size(), kBatchWidth, nullptr,
                                           out);
  });
  std::vector<std::shared_ptr<tokendraw_sequence>> sequences(rows.count());
  std::vector<tokendraw_row> batch(rows.count());
  for (std::size_t i = 0; i < batch.size(); ++i) {
    sequences[i] = owned(tokendraw_sequence_free, [&](auto out) {
      return tokendraw_sequence_new(request.get(), nullptr, out);
    });
    batch[i] = {sizeof(tokendraw_row), sequences[i].get(), rows[i].data, rows.width()};
  }
  return [sampler, sequences, batch]() mutable {
    require(tokendraw_sample(sampler.get(), batch.data(), batch.size()));
    return batch.back().token;
  };
}

// llama.cpp has no batch, so it gets the rows one by one, and a perfect share of the threads.
void run_batch(WideTable& table, decltype(batch_in_c) make, std::int32_t threads,
               std::size_t size) {
  const Rows rows = make_rows("peaked", kBatchWidth, {}, size);
  const Workload workload(kDefaultChain, kBatchWidth);
  const Batch ours = make(rows, threads);
  if (ours() != Tokendraw(workload, rows).draw(size - 1).token)
    throw Error("a batch gives another token than its row alone");
  LlamaCpp theirs(workload, rows);
  const auto for_all_rows = [size](const tools::Contender& one) {
    return tools::Contender{[=](std::size_t) {
      for (std::size_t row = 0; row < size; ++row) one.step(row);
    }};
  };
  const auto us = table.race({{[&](std::size_t) { ours(); }},
                              for_all_rows(theirs.contender()),
                              for_all_rows(tools::one_read(rows, kBatchWidth))});
  table.row({us[0], us[1] / (size > 1 ? threads : 1), us[2]});
}

// A whole run of `tokendraw sample`, its start and the reading of its file included.
void run_command(WideTable& table, std::size_t size) {
  const std::string stem = tools::cache_folder() + "/logits/batch";
  const Rows rows = make_rows("peaked", kBatchWidth, {}, size);
  {
    tools::NpyWriter writer(stem + ".npy", kBatchWidth);
    for (std::size_t row = 0; row < size; ++row)
      writer.append({rows.data<float>(row), rows.width()});
    tools::File(stem + ".json", "wb").write(kRequest);
  }
  const std::string command =
      "'" TOKENDRAW_COMMAND "' sample '" + stem + ".npy' --request '" + stem + ".json' >/dev/null";
  std::chrono::duration<double, std::micro> least = std::chrono::hours(1);
  for (int turn = 0; turn < 5; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    // NOLINTNEXTLINE(bugprone-command-processor): the paths are the build's own
    if (std::system(command.c_str()) != 0) throw Error("failed: " + command);
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  for (const char* ending : {".npy", ".json"}) std::filesystem::remove(stem + ending);
  table.row({least.count()});
}

void run_batches(Report& report) {
  WideTable table(report, "batch", "Batches of 1 to 512 rows of 32k, by interface and threads");
  for (const auto& [name, make] : {std::pair{"c++", &batch_in_cpp}, {"c", &batch_in_c}}) {
    for (const std::int32_t threads : {1, 2}) {
      for (const std::int32_t size : {1, 2, 8, 64, 512}) {
        if (table.wants(tools::format("%s/threads-%d", name, threads), size))
          run_batch(table, make, threads, size);
      }
    }
  }
  for (const std::int32_t size : {1, 8, 64, 512}) {
    if (table.wants("command", size)) run_command(table, size);
  }
}

llama_sampler_ptr stock_chain(const Workload& workload) {
  return llama::make_stock_chain(
      workload.request, {.vocab = workload.model->vocab(), .context_size = workload.length});
}

// One read is that of the history.
void race_with_history(WideTable& table, const Workload& workload, const tools::Contender& ours,
                       const tools::Contender& theirs) {
  const Rows as_long = make_rows("constant", workload.length);
  const auto us = table.race({ours, theirs, tools::one_read(as_long, as_long.width())});
  table.row({us[0], us[1], us[2]});
}

// From typed settings to a sampler that holds its prompt.
void run_making(WideTable& table, const Workload& workload) {
  const auto ours = [&](std::size_t) {
    const Request request(workload.request.settings(), kWide, &workload.model->vocabulary());
    Sequence(request, {.capacity = workload.length}).accept_prompt(workload.prompt());
  };
  const auto theirs = [&](std::size_t) {
    const auto chain = stock_chain(workload);
    for (const Token token : workload.prompt()) llama_sampler_accept(chain.get(), token);
  };
  race_with_history(table, workload, {ours}, {theirs});
}

void run_cloning(WideTable& table, const Workload& workload) {
  const Rows rows = make_rows("peaked", kWide, {}, 1);
  Tokendraw ours(workload, rows);
  const Token token = ours.draw(0).token;
  if (Sequence clone = ours.sequence; ours.sampler.draw(clone, rows[0]).token != token)
    throw Error("a clone gives another token");
  const auto chain = stock_chain(workload);
  for (const Token old : workload.prompt()) llama_sampler_accept(chain.get(), old);
  race_with_history(table, workload,
                    {[&](std::size_t) { static_cast<void>(Sequence(ours.sequence)); }},
                    {[&](std::size_t) { llama_sampler_free(llama_sampler_clone(chain.get())); }});
}

void run_requests(Report& report) {
  WideTable table(report, "request", "Making and cloning a sampler, by the length of its history");
  for (const auto& [verb, run] : {std::pair{"make", &run_making}, {"clone", &run_cloning}}) {
    for (const auto& [name, more] :
         {std::pair{"default", ""},
          {"penalties", R"(, "repeat_penalty": 1.1, "repeat_last_n": -1)"},
          {"dry", R"(, "dry_multiplier": 0.8)"}}) {
      for (const std::int32_t length : {100, 1'000, 10'000, 100'000, 1'000'000}) {
        if (table.wants(tools::format("%s/%s", verb, name), length))
          run(table, {kDefaultChain + more, "text", length});
      }
    }
  }
  // Once for each thread, by vocabulary. llama.cpp's counterpart is its candidate array.
  for (const std::int32_t width : {256, 2'003, 20'011, 200'003, 2'000'003}) {
    if (!table.wants("make/scratch", width)) continue;
    const Request request({.seed = 1}, width);
    const auto us =
        table.race({{[&](std::size_t) { const Sampler sampler(width); }},
                    {[&](std::size_t) { tools::LlamaCppChain::make(request, 1, nullptr); }}});
    table.row({us[0], us[1]});
  }
}

void run_memory(Report& report) {
  WideTable table(report, "memory", "KiB for a sampler and one sequence with every history stage");
  const Settings settings{
      .repeat_penalty = 1.1F, .repeat_last_n = -1, .dry_multiplier = 1, .no_repeat_ngram_size = 3};
  for (const std::int32_t size : {200, 2'000, 20'000, 200'000, 2'000'000}) {
    if (!table.wants("vocabulary-and-history", size)) continue;
    const Plan plan = plan_memory(Request(settings, size), {.context = size});
    table.row({static_cast<double>(plan.total_bytes()) / 1024});
  }
}

}  // namespace

void run_wide_serving(Report& report) {
  run_batches(report);
  run_requests(report);
  run_memory(report);
}

}  // namespace tokendraw::bench
