// The stages that read the history, and sequences that roll back and are cloned.
#include <algorithm>
#include <utility>

#include "reference/reference.h"
#include "suite/backend_suite.h"

namespace tokendraw::test {
namespace {

using Edit = void (*)(const reference::State&, std::vector<float>&);

// Takes a case's number apart into one choice for each axis, so that counting covers the grid.
class Grid {
 public:
  explicit Grid(int index) : rest_(index) {}

  template <class T>
  T next(std::initializer_list<T> choices) {
    const int size = static_cast<int>(choices.size());
    return choices.begin()[std::exchange(rest_, rest_ / size) % size];
  }

 private:
  int rest_;
};

// Compares whole rows with the naive edit, as a batch of 1 or 2 goes on, jumps and rolls back.
std::string edit_difference(Random& random, Sampler& sampler, const Settings& settings,
                            std::int32_t n_vocab, DType type, Edit edit) {
  std::vector<Sequence> sequences;
  for (int i = random.between(1, 2); i > 0; --i) {
    const int length = random.pick({0, 1, 2, random.below(80), random.below(2049), 2048});
    const auto history = random_history(random, length, n_vocab, random.chance(0.5));
    const int prompt_size = random.between(0, length);
    Sequence& sequence = sequences.emplace_back(Request(settings, n_vocab));
    sequence.accept_prompt(std::span(history).first(prompt_size));
    sequence.accept(std::span(history).subspan(prompt_size));
  }
  for (int step = 0; step < 4; ++step) {
    std::vector<float> values(n_vocab);
    for (float& value : values) value = random.real(-8, 8);
    const Row row(values, {.type = type});
    std::vector<std::vector<float>> processed(sequences.size(), values);
    std::vector<BatchRow> rows(sequences.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i] = {&sequences[i], row.logits(), {.processed = processed[i]}};
    }
    sampler.draw(rows);

    for (std::size_t i = 0; i < rows.size(); ++i) {
      Sequence& sequence = sequences[i];
      const std::vector<Token> history(sequence.history().begin(), sequence.history().end());
      const auto output = history.begin() + sequence.prompt_size();
      std::vector<float> expected = row.values();
      edit({settings, n_vocab, {history.begin(), output}, {output, history.end()}}, expected);
      if (processed[i] != expected) return "step " + std::to_string(step) + " differs";

      const int length = static_cast<int>(history.size());
      if (random.chance(0.25)) {
        sequence.roll_back(random.between(0, std::min(length, 70)));
      } else if (length > 0) {  // repeats an earlier stretch
        const int lag = random.between(1, std::min(length, 14));
        sequence.accept(std::span(history).last(lag).first(random.chance(0.6) ? 1 : lag));
      }
    }
  }
  return "";
}

std::string numbered(int index, const std::string& found) {
  return found.empty() ? found : "case " + std::to_string(index) + ": " + found;
}

TEST_P(BackendSuite, DryEqualsTheNaiveDefinition) {
  Sampler sampler = sampler_for(64);
  // The grid has 576 cells for each rule.
  expect_no_fault(cases(2 * 576), [&](int index) {
    Random random(index);
    Grid grid(index);
    Settings settings{.dry_multiplier = 0.8F};
    settings.dry_rule = grid.next({DryRule::llama_cpp, DryRule::mlxcel});
    settings.dry_penalty_last_n = grid.next({-1, 0, 1, 2, 17, 64});
    settings.dry_allowed_length = grid.next({1, 2, 3, 4});
    const int longest_breaker = grid.next({0, 1, 3});
    const int n_vocab = grid.next({8, 64});
    settings.dry_base = grid.next({1.75F, 1.F});
    const DType type = grid.next({DType::f32, DType::bf16});
    settings.dry_penalize_prompt = random.chance(0.8);
    for (int length = longest_breaker; length > 0; --length) {
      settings.dry_breaker_ids.push_back(random.tokens(length, n_vocab));
      if (length == 2) settings.dry_breaker_ids.push_back(random.tokens(length, n_vocab));
    }
    return numbered(
        index, edit_difference(random, sampler, settings, n_vocab, type, reference::apply_dry));
  });
}

// Few tokens make breakers that end inside each other, and that the history's ending only begins.
TEST_P(BackendSuite, DryFindsLongAndOverlappingBreakers) {
  Sampler sampler = sampler_for(64);
  expect_no_fault(cases(300), [&](int index) {
    Random random(index);
    const int n_vocab = random.between(2, 4);
    Settings settings{.dry_multiplier = 0.8F,
                      .dry_base = 1.01F,
                      .dry_allowed_length = 1,
                      .dry_penalty_last_n = random.pick({-1, 100}),
                      .dry_rule = random.pick({DryRule::llama_cpp, DryRule::mlxcel})};
    for (int count = random.between(1, 12); count > 0; --count) {
      const int length = random.pick({random.between(3, 9), random.between(3, 70)});
      settings.dry_breaker_ids.push_back(random_history(random, length, n_vocab, true));
    }
    return numbered(index, edit_difference(random, sampler, settings, n_vocab, DType::f32,
                                           reference::apply_dry));
  });
}

TEST_P(BackendSuite, PenaltiesEqualTheNaiveDefinition) {
  Sampler sampler = sampler_for(64);
  expect_no_fault(cases(648), [&](int index) {
    Random random(index);
    Grid grid(index);
    Settings settings{.repeat_penalty = random.pick({1.F, 1.3F, 0.8F}),
                      .frequency_penalty = random.pick({0.F, 0.1F, -0.3F}),
                      .presence_penalty = random.pick({0.F, 0.7F})};
    settings.repeat_last_n = grid.next({-1, 0, 1, 2, 17, 64});
    const DType type = grid.next({DType::f32, DType::f16, DType::bf16});
    settings.dialect = grid.next({Dialect::llama_cpp, Dialect::vllm, Dialect::transformers});
    settings.penalize_prompt = grid.next<std::optional<bool>>({std::nullopt, true, false});
    const int n_vocab = grid.next({8, 64});
    return numbered(index, edit_difference(random, sampler, settings, n_vocab, type,
                                           reference::apply_penalties));
  });
}

TEST_P(BackendSuite, FadingPenaltiesEqualTheNaiveDefinition) {
  Sampler sampler = sampler_for(64);
  expect_no_fault(cases(360), [&](int index) {
    Random random(index);
    Grid grid(index);
    Settings settings{.repeat_penalty = random.pick({1.3F, 1.3F, 0.8F}),
                      .frequency_penalty = random.pick({0.F, 0.1F, -0.3F}),
                      .presence_penalty = random.pick({0.F, 0.7F})};
    const int decay = grid.next({0, 1, 5, 200});
    settings.set("repeat_decay", decay).set("repeat_slope", decay == 0 ? 0.3 : 1);
    settings.repeat_last_n = grid.next({-1, 1, 2, 17, 64});
    settings.dialect =
        grid.next({Dialect::koboldcpp, Dialect::text_generation_webui, Dialect::vllm});
    settings.penalize_prompt = grid.next<std::optional<bool>>({std::nullopt, true, false});
    const int n_vocab = grid.next({8, 64});
    if (random.chance(0.5)) settings.others["penalty_exempt_tokens"] = random.tokens(3, n_vocab);
    return numbered(index, edit_difference(random, sampler, settings, n_vocab, DType::f32,
                                           reference::apply_penalties));
  });
}

// One token of a history, and the row that it was drawn from, if it was drawn.
struct Call {
  Token token;
  const Row* row = nullptr;
};

Sequence replayed(const Case& given, std::span<const Call> calls, Sampler& sampler) {
  Sequence sequence = given.start();
  for (const Call& call : calls) {
    if (call.row != nullptr) observe(sampler, sequence, *call.row, {});
    sequence.accept(call.token);
  }
  return sequence;
}

std::string detour_difference(int seed, Sampler& sampler) {
  Random random(seed);
  Case given = random_case(3'000'000 + seed, {2, 12, 4});
  if (given.settings.adaptive_target < 0 && seed % 2 == 0)
    given.settings.mirostat = 1 + seed / 2 % 2;
  // It starts with no room, so that it has to grow.
  Sequence sequence(Request(given.settings, given.n_vocab), {.capacity = 1});
  sequence.accept_prompt(given.prompt);
  sequence.accept(given.output);

  std::vector<Call> calls;
  for (int move = 0; move < 40; ++move) {
    const Row& row = given.rows[random.below(given.rows.size())];
    const int choice = random.below(8);
    if (choice == 0) {
      const int count = random.between(0, std::min<int>(calls.size(), 12));
      sequence.roll_back(count);
      calls.resize(calls.size() - count);
    } else if (choice == 1) {
      const auto tokens = random_history(random, random.between(1, 12), given.n_vocab, true);
      sequence.accept(tokens);
      for (const Token token : tokens) calls.push_back({token});
    } else if (choice == 2) {  // the original then moves on, which its clone must not feel
      Sequence original = std::exchange(sequence, Sequence(sequence));
      sampler.sample(original, row.logits());
    } else if (const Draw draw = observe(sampler, sequence, row, {}).draw; draw.token >= 0) {
      // A token other than the drawn one counts as not drawn.
      calls.push_back(choice == 3 ? Call{(draw.token + 1) % given.n_vocab}
                                  : Call{draw.token, &row});
      sequence.accept(calls.back().token);
    }
  }
  Sequence direct = replayed(given, calls, sampler);
  if (!std::ranges::equal(sequence.history(), direct.history())) return "another history";
  const Asked asked = Asked::everything(given.n_vocab);
  for (const Row& row : given.rows) {
    const std::string found =
        difference(observe(sampler, sequence, row, asked), observe(sampler, direct, row, asked));
    if (!found.empty()) return given.describe() + ": " + found;
  }
  return "";
}

TEST_P(BackendSuite, DetoursLeaveNoTrace) {
  Sampler sampler = sampler_for(12);
  expect_no_fault(cases(500), [&](int seed) { return detour_difference(seed, sampler); });
}

}  // namespace
}  // namespace tokendraw::test
