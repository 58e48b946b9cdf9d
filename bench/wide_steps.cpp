// The wide suite's single steps.
#include <limits>
#include <random>

#include "io/text.h"
#include "wide.h"

namespace tokendraw::bench {
namespace {

struct Named {
  std::string name;
  std::string fields;
};

const Named kChains[] = {{"greedy", R"("temperature": 0)"},
                         {"default", kDefaultChain},
                         {"temperature", R"("temperature": 0.8)"},
                         {"top_p", R"("top_p": 0.95)"}};

const Named kStages[] = {{"min_p", R"("min_p": 0.001)"},
                         {"typical_p", R"("typical_p": 0.5)"},
                         {"top_n_sigma", R"("top_n_sigma": 4)"},
                         {"top_a", R"("top_a": 0.2)"},
                         {"tail_free", R"("tfs_z": 0.95)"},
                         {"epsilon", R"("epsilon_cutoff": 3e-4)"},
                         {"eta", R"("eta_cutoff": 3e-4)"},
                         {"top_h", R"("top_h": 0.4)"},
                         {"p_less", R"("p_less": true)"},
                         {"xtc", R"("xtc_probability": 1, "xtc_threshold": 0.02)"},
                         {"dynatemp", R"("dynatemp_range": 0.5)"},
                         {"smoothing", R"("smoothing_factor": 0.3)"},
                         {"mirostat_1", R"("mirostat": 1)"},
                         {"mirostat_2", R"("mirostat": 2, "mirostat_tau": 10)"},
                         {"adaptive_p", R"("adaptive_target": 0.3)"},
                         {"bad_words", R"("bad_words_ids": [[5], [6, 7], [8, 9, 10]])"},
                         {"min_tokens", R"("min_tokens": 100000, "stop_token_ids": [2, 3])"},
                         {"thinking", R"("thinking_budget": 100000, "thinking_end_tokens": [4])"}};

const Named kHistoryStages[] = {
    {"penalties", R"("repeat_penalty": 1.1, "frequency_penalty": 1e-5, "repeat_last_n": -1)"},
    {"dry", R"("dry_multiplier": 0.8)"},
    {"ngram", R"("no_repeat_ngram_size": 4)"}};

template <class... Parts>
std::string joined(std::string text, const Parts&... parts) {
  return ((text += parts), ...);
}

Rows few_rows(const std::string& shape, std::int32_t width = kWide) {
  return make_rows(shape, width, {}, shape == "real" ? 3 : 1);
}

// item(id) for `count` scattered tokens, joined by commas.
template <class Item>
std::string list_of(std::int32_t count, Item item) {
  std::string text;
  for (std::int64_t i = 0; i < count; ++i)
    text += (i > 0 ? "," : "") + item(static_cast<Token>(i * 7919 % kWide));
  return text;
}

void run_vocabularies(Report& report) {
  WideTable table(report, "vocabulary", "Vocabularies of 256 to 2 million");
  for (const auto& [name, fields] : kChains) {
    for (const std::string shape : {"peaked", "flat"}) {
      for (const std::int32_t width : {256, 2'003, 20'011, 200'003, 2'000'003}) {
        if (table.wants(joined(name, "/", shape), width))
          table.step({fields, width}, few_rows(shape, width));
      }
    }
  }
}

void run_dtypes(Report& report) {
  WideTable table(report, "dtype", "16-bit rows, which llama.cpp gets already widened");
  for (const auto& [name, fields] : kChains) {
    for (const DType type : {DType::f16, DType::bf16}) {
      if (!table.wants(name + (type == DType::f16 ? "/f16" : "/bf16"))) continue;
      const Rows rows = few_rows("real").narrowed(type);
      const Workload workload(fields, kWide);
      Tokendraw ours(workload, rows);
      table.step(ours, rows.to_f32());
    }
  }
}

void run_top_k(Report& report) {
  WideTable table(report, "top_k", "top_k of 1 to 50,000, alone and before top_p");
  for (const auto& [name, more] : {Named{"alone", ""}, {"top_p", R"(, "top_p": 0.95)"}}) {
    for (const std::string shape : {"real", "flat"}) {
      for (const std::int32_t k : {1, 5, 50, 500, 5'000, 50'000}) {
        if (table.wants(joined(name, "/", shape), k))
          table.step({R"("top_k": )" + std::to_string(k) + more, kWide}, few_rows(shape));
      }
    }
  }
}

void run_mask(WideTable& table, const std::string& fields, double share) {
  const Workload workload(fields, kWide);
  const Rows rows = few_rows("real");
  const Rows masked = rows.to_f32();
  Tokendraw ours(workload, rows);
  ours.mask.resize(kWide / 32);
  std::mt19937 random(1);
  for (Token id = 0; id < kWide; ++id) {
    if (static_cast<double>(random()) < share * 0x1p32) {
      ours.mask[id / 32] |= 1U << (id % 32);
      continue;
    }
    for (std::size_t row = 0; row < rows.count(); ++row)
      masked.data<float>(row)[id] = -std::numeric_limits<float>::infinity();
  }
  table.step(ours, masked);
}

void run_masks(Report& report) {
  WideTable table(report, "mask", "Masks, by the share allowed; llama.cpp gets masked rows");
  for (const auto& [name, fields] : kChains) {
    for (const double share : {0.0001, 0.01, 0.5, 0.9999}) {
      if (table.wants(name + tools::format("/%g", share))) run_mask(table, fields, share);
    }
  }
}

void run_lists(Report& report) {
  WideTable table(report, "list", "The default chain after biases, bans or allowed tokens");
  const auto run = [&](const std::string& name, const std::string& field, const char* item) {
    for (const std::int32_t count : {10, 100, 1'000, 10'000}) {
      if (!table.wants(name, count)) continue;
      const auto list =
          list_of(count, [&](Token id) { return tools::format(item, id, id % 7 - 3); });
      table.step({joined(kDefaultChain, ", \"", field, "\": [", list, "]"), kWide},
                 few_rows("real"));
    }
  };
  run("biases", "logit_bias", "[%d, %d]");
  run("bans", "logit_bias", "[%d, false]");
  run("allowed", "allowed_token_ids", "%d");
}

void run_orders(Report& report) {
  WideTable table(report, "order", "Reordered chains, by llama.cpp's letters for the stages");
  const std::string fields = kDefaultChain +
                             R"(, "repeat_penalty": 1.1, "dry_multiplier": 0.8, "typical_p": 0.9)" +
                             R"(, "top_n_sigma": 3, "xtc_probability": 1, "samplers": ")";
  for (const std::string order :
       {"edskypmxt", "tpk", "pk", "mpt", "pm", "ket", "kpedt", "tek", "mek", "pet", "kys", "txm"}) {
    for (const std::string shape : {"real", "flat"}) {
      if (table.wants(joined(order, "/", shape)))
        table.step({fields + order + "\"", "text", 1024}, few_rows(shape));
    }
  }
}

void run_stages(Report& report) {
  WideTable table(report, "stage", "Each other stage alone, at 256 tokens and at 262k");
  for (const auto& [name, fields] : kStages) {
    if (table.wants(name + "/flat/256")) table.step({fields, 256}, few_rows("flat", 256));
    for (const std::string shape : {"real", "flat"}) {
      if (table.wants(joined(name, "/", shape))) table.step({fields, kWide}, few_rows(shape));
    }
  }
}

void run_histories(Report& report) {
  WideTable table(report, "history", "The default chain over histories of up to a million tokens");
  for (const auto& [name, fields] : kHistoryStages) {
    for (const std::string kind : {"text", "period3"}) {
      for (const std::int32_t length : {1'000, 10'000, 100'000, 1'000'000}) {
        if (table.wants(joined(name, "/", kind), length))
          table.step({joined(kDefaultChain, ", ", fields), kind, length}, few_rows("peaked"));
      }
    }
  }
}

}  // namespace

void run_wide_steps(Report& report) {
  run_vocabularies(report);
  run_dtypes(report);
  run_top_k(report);
  run_masks(report);
  run_lists(report);
  run_orders(report);
  run_stages(report);
  run_histories(report);
}

}  // namespace tokendraw::bench
