#include "inputs.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "io/history.h"
#include "io/npy.h"
#include "model/hub.h"

namespace tokendraw::bench {
namespace {

constexpr std::size_t kSyntheticRows = 2;
constexpr int kHeadSize = 200;

std::string saved(const char* name) { return tools::cache_folder() + "/logits/" + name; }

Recording read_recording(const char* rows, const char* history) {
  return {tools::read_npy(saved(rows)), tools::read_history(saved(history)).prompt};
}

Rows real_rows(std::size_t width, std::optional<std::size_t> count) {
  const Rows& source = masked_recording().rows;
  Rows rows(count.value_or(source.count()), width);
  const std::size_t copied = std::min(width, source.width());
  for (std::size_t row = 0; row < rows.count(); ++row) {
    const float* from = source.data<float>(row);
    float* padding = std::copy_n(from, copied, rows.data<float>(row));
    std::copy(from + copied - (width - copied), from + copied, padding);
  }
  return rows;
}

Rows generated(std::size_t count, std::size_t width,
               const std::function<float(std::size_t)>& logit) {
  Rows rows(count, width);
  for (std::size_t i = 0; i < count * width; ++i) rows.data<float>()[i] = logit(i % width);
  return rows;
}

void add_heads(const Rows& rows, std::span<const Token> head, std::mt19937& random) {
  for (std::size_t row = 0; row < rows.count(); ++row) {
    for (int rank = kHeadSize; rank >= 1; --rank) {
      const std::size_t id = head.empty() ? random() % rows.width() : head[random() % head.size()];
      rows.data<float>(row)[id] = 19 - 1.5F * std::log(static_cast<float>(rank));
    }
  }
}

const std::vector<Token>& text_tokens() {
  static const std::vector<Token> tokens =
      wide_model().vocabulary().tokenize(tools::File(saved("text.txt")).read_all(4));
  return tokens;
}

}  // namespace

Rows make_rows(const std::string& shape, std::int32_t width, std::span<const Token> head,
               std::optional<std::size_t> count) {
  const std::size_t n_random = count.value_or(kSyntheticRows);
  std::mt19937 random(width);
  std::normal_distribution<float> normal;
  if (shape == "real") return real_rows(width, count);
  if (shape == "peaked") {
    Rows rows = generated(n_random, width, [&](auto) { return 2 * normal(random); });
    add_heads(rows, head, random);
    return rows;
  }
  if (shape == "flat") return generated(n_random, width, [&](auto) { return normal(random); });
  if (shape == "constant") return generated(1, width, [](auto) { return 1.0F; });
  if (shape == "ascending") return generated(1, width, [&](auto id) { return 16.0F * id / width; });
  if (shape == "ties") return generated(1, width, [&](auto) { return random() % 4; });
  if (shape == "masked") {
    return generated(1, width, [&](std::size_t id) {
      return id % (width / 16) == 77 ? normal(random) : -std::numeric_limits<float>::infinity();
    });
  }
  throw Error("no rows of the shape " + shape);
}

const Recording& masked_recording() {
  static const Recording recording = read_recording("xlm-roberta.npy", "history.json");
  return recording;
}

const Recording& causal_recording() {
  static const Recording recording = read_recording("smollm2.npy", "smollm2-history.json");
  return recording;
}

const tools::Model& wide_model() {
  static const tools::Model model(saved("vocab-262k.gguf"), tools::Model::Load::vocabulary);
  return model;
}

std::vector<Token> make_tokens(const std::string& kind, std::size_t count) {
  const std::vector<Token> source =
      kind == "text" ? text_tokens() : wide_model().vocabulary().tokenize(" over and out");
  if (kind != "text" && source.size() != 3) throw Error("cannot make the history " + kind);
  std::vector<Token> tokens(count);
  for (std::size_t i = 0; i < count; ++i) tokens[i] = source[i % source.size()];
  return tokens;
}

}  // namespace tokendraw::bench
