#include "support/random_case.h"

#include <algorithm>
#include <numeric>

namespace tokendraw::test {
namespace {

enum class Profile { normal, peaked, few_values, constant, ascending, descending, far_out, count };

std::vector<float> random_values(Random& random, int n_vocab) {
  const auto profile = static_cast<Profile>(
      random.chance(0.4) ? random.below(2) : random.below(static_cast<int>(Profile::count)));
  const double spread = random.log_uniform(0.05, 8);
  const double centre = random.pick({0.0, 0.0, 12.0, -90.0});
  std::vector<float> values(n_vocab);
  for (int id = 0; id < n_vocab; ++id) {
    double value = 0;
    if (profile == Profile::normal) value = spread * random.normal();
    if (profile == Profile::peaked) value = random.normal() - 2 * std::log1p(-random.unit());
    if (profile == Profile::few_values) value = random.between(-2, 2) * random.pick({0.5, -0.5});
    if (profile == Profile::ascending) value = 4 * spread * id / n_vocab;
    if (profile == Profile::descending) value = -4 * spread * id / n_vocab;
    // Hosts mask with large finite values.
    if (profile == Profile::far_out) value = random.pick({-3e38, -1e9, -1e4, 1e-40, 1.0, 2.5});
    values[id] = static_cast<float>(centre == 0 ? value : centre + value);
  }
  return values;
}

void add_special_values(Random& random, std::vector<float>& values, int alphabet) {
  const auto somewhere = [&]() -> float& {
    return values[random.below(random.chance(0.5) ? alphabet : values.size())];
  };
  // Lifts tokens that the history holds to where their edits matter.
  const float best = std::ranges::max(values);
  for (int i = random.below(alphabet + 1); i > 0; --i) somewhere() = best - random.real(0, 3);
  if (random.chance(0.2)) {
    const double share = random.pick({0.01, 0.5, 0.99});
    for (float& value : values) value = random.chance(share) ? -kInf : value;
  }
  for (int i = random.chance(0.04) ? random.between(1, 3) : 0; i > 0; --i) somewhere() = kInf;
  if (random.chance(0.02)) somewhere() = std::numeric_limits<float>::max();
  if (random.chance(0.04)) somewhere() = random.pick({kNaN, -kNaN});
}

// The bits past the vocabulary are random too.
std::vector<std::uint32_t> random_mask(Random& random, int n_vocab) {
  const double share = random.pick({2.0 / n_vocab, 0.05, 0.5, 0.99});
  std::vector<std::uint32_t> mask((n_vocab + 31) / 32);
  for (std::uint32_t& word : mask) {
    for (int bit = 0; bit < 32; ++bit) word |= random.chance(share) ? 1U << bit : 0;
  }
  return mask;
}

std::vector<Token> random_subset(Random& random, int n_vocab) {
  std::vector<Token> ids(n_vocab);
  std::iota(ids.begin(), ids.end(), 0);
  random.shuffle(ids);
  ids.resize(random.between(1, random.chance(0.5) ? std::min(n_vocab, 50) : n_vocab));
  return ids;
}

}  // namespace

Row random_row(Random& random, std::int32_t n_vocab, std::int32_t alphabet) {
  std::vector<float> values = random_values(random, n_vocab);
  add_special_values(random, values, alphabet);
  RowLayout layout{.type = random.pick({DType::f32, DType::f32, DType::f16, DType::bf16}),
                   .offset = random.below(17),
                   .padding = random.pick({0, 1, 70})};
  if (random.chance(0.1)) layout.ids = random_subset(random, n_vocab);
  Row row(values, layout);
  if (random.chance(0.2)) row.mask = random_mask(random, n_vocab);
  return row;
}

std::vector<Token> random_history(Random& random, int length, std::int32_t alphabet,
                                  bool periodic) {
  std::vector<Token> history = random.tokens(length, alphabet);
  const int period = random.between(1, 7);
  const double flaws = random.pick({0.0, 0.02});
  for (int i = period; periodic && i < length; ++i) {
    if (!random.chance(flaws)) history[i] = history[i - period];
  }
  return history;
}

Case random_case(std::uint64_t seed, const CaseShape& shape, std::string_view script) {
  Random random(seed, script);
  Case made{.seed = seed};
  made.n_vocab = static_cast<int>(random.log_uniform(shape.min_vocab, shape.max_vocab + 0.99));
  const int alphabet = std::min(made.n_vocab, random.pick({2, 4, 12, 200}));
  made.settings = random_settings(random, made.n_vocab, alphabet);

  const int length = random.pick({0, 1, 5, 30, 30, 300});
  made.prompt = random_history(random, length, alphabet, random.chance(0.5));
  const int prompt_size = random.between(0, length);
  made.output.assign(made.prompt.begin() + prompt_size, made.prompt.end());
  made.prompt.resize(prompt_size);

  for (int step = 0; step < shape.steps; ++step) {
    made.rows.push_back(random_row(random, made.n_vocab, alphabet));
  }
  return made;
}

Sequence Case::start() const {
  const auto capacity = static_cast<std::int32_t>(prompt.size() + output.size() + rows.size());
  Sequence sequence(Request(settings, n_vocab), {.capacity = capacity + 64});
  sequence.accept_prompt(prompt);
  sequence.accept(output);
  return sequence;
}

std::string Case::describe() const {
  std::string text = "seed " + std::to_string(seed) + ", " + std::to_string(n_vocab) + " tokens:";
  const Request request(settings, n_vocab);
  for (const Stage stage : request.stages()) text.append(" ").append(name_of(stage));
  return text;
}

}  // namespace tokendraw::test
