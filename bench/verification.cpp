// Verifying a draft that is accepted whole, beside llama.cpp's sampling of the same rows.
#include <algorithm>

#include "gpt2.h"
#include "steppers.h"
#include "suites.h"
#include "timing/one_read.h"
#include "tokendraw/plan.h"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kDrafted = 8;
constexpr std::int32_t kRows = kDrafted + 1;
constexpr std::size_t kSetSize = tokendraw::Workload().set_size;
constexpr double kGoal = 10;

// kRows rows end to end, as one.
Rows rows_named(const std::string& name) {
  const auto joined = [](std::span<const float> logits) {
    Rows one(1, logits.size());
    std::ranges::copy(logits, one.data<float>(0));
    return one;
  };
  if (name == "gpt2") return joined(Gpt2::get().target.last_rows(gpt2_prompts()[2], kRows));
  return joined({make_rows("real", kWide).data<float>(0), std::size_t{kRows} * kWide});
}

class WholeDraft {
 public:
  // Drafts from the target's own rows, with the first seed for which all is accepted.
  WholeDraft(const Request& request, std::span<const float> rows, Verification mode)
      : sampler_(request.n_vocab()), sequence_(request), rows_(rows), mode_(mode) {
    for (std::uint64_t seed = 0; seed < 1000; ++seed) {
      sequence_.set_seed(seed);
      draft();
      restart();
      if (run().n_accepted == kDrafted) return;
    }
    throw Error("no draft was accepted whole");
  }

  tools::Contender contender(const Rows& all) {
    return {[this](std::size_t) { run(); }, [this] { restart(); }, &all};
  }

 private:
  void restart() { sequence_.roll_back(static_cast<std::int32_t>(sequence_.history().size())); }

  void draft() {
    restart();
    const std::size_t width = rows_.size() / kRows;
    for (std::int32_t i = 0; i < kDrafted; ++i) {
      const Logits row = rows_.subspan(i * width, width);
      const DrawOptions set{.kept = std::span(sets_).subspan(i * kSetSize, kSetSize)};
      tokens_[i] = mode_ == Verification::block ? propose(sampler_, sequence_, row, set, i).token
                                                : sampler_.sample(sequence_, row).token;
    }
  }

  Verdict run() {
    return verify(sampler_,
                  {.sequence = &sequence_, .tokens = tokens_, .sets = sets_, .logits = rows_},
                  mode_);
  }

  Sampler sampler_;
  Sequence sequence_;
  std::span<const float> rows_;
  Verification mode_;
  std::vector<Token> tokens_ = std::vector<Token>(kDrafted);
  std::vector<Candidate> sets_ = std::vector<Candidate>(kDrafted * kSetSize);
};

void run_case(Report& report, const std::string& fields, const std::string& name) {
  const Rows all = rows_named(name);
  const std::span rows(all.data<float>(0), all.width());
  const std::size_t width = rows.size() / kRows;
  const Request request = Workload(fields, static_cast<std::int32_t>(width)).request;
  WholeDraft shared(request, rows, Verification::shared_noise);
  WholeDraft block(request, rows, Verification::block);
  tools::LlamaCppChain chain = tools::LlamaCppChain::make(request, kRows, nullptr).value();
  const auto llama_cpp = [&](std::size_t) {
    for (std::int32_t i = 0; i < kRows; ++i) chain.accept(chain.draw(&rows[i * width]));
  };
  const auto us = report.race({{.step = llama_cpp, .rows = &all},
                               shared.contender(all),
                               block.contender(all),
                               tools::one_read(all, all.width())});
  report.row({number(us[0]), number(us[1]), report.times_faster(us[0] / us[1], kGoal),
              number(us[2]), report.times_faster(us[0] / us[2], kGoal), number(us[3])});
}

}  // namespace

void run_verification(Report& report) {
  report.table("verify", "Verifying 8 drafts that are all accepted",
               {"llama.cpp", "Shared noise", "Times faster", "Block", "Times faster", "One read"});
  for (const std::string rows : {"gpt2", "real/262k"}) {
    for (const std::string temperature : {"0.8", "1.0"}) {
      const std::string suffix = std::string("/").append(temperature).append("/").append(rows);
      if (report.wants("default" + suffix)) run_case(report, default_chain_at(temperature), rows);
      if (report.wants("temperature" + suffix)) {
        run_case(report, R"("temperature": )" + temperature, rows);
      }
    }
  }
}

}  // namespace tokendraw::bench
