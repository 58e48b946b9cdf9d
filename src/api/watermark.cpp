// A token wins its race with little noise more often than chance would have it. The test computes
// each token's noise E again, and scores it -ln(1 - exp(-E)), which is large where E is small. In
// text that does not depend on the key, each score is Exp(1) and those of different contexts are
// independent, so their sum has a Gamma distribution.
#include "tokendraw/watermark.h"

#include <cmath>

#include "api/checks.h"
#include "numeric/standard_floats.h"
#include "sequence/buffer.h"
#include "sequence/watermark.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {
namespace {

// The logarithm of the chance that a sum of n Exp(1) values reaches x. That is the chance that a
// Poisson count with mean x is below n, whose terms are added in the log domain.
double log_gamma_tail(i32 n, double x) {
  if (n == 0 || x <= 0) return 0;
  double log_term = -x;
  double log_sum = log_term;
  for (i32 k = 1; k < n; ++k) {
    log_term += std::log(x / k);
    log_sum = greater(log_sum, log_term) + std::log1p(std::exp(-std::abs(log_sum - log_term)));
  }
  return lesser(log_sum, 0.0);
}

}  // namespace

std::uint64_t watermark_key_of(const Settings& settings) {
  const auto key = std::get<std::optional<u64>>(settings.get("watermark_key"));
  if (!key) throw Error("watermark_key: none is given");
  return *key;
}

Detection detect(std::span<const Token> tokens, std::uint64_t key) {
  if (tokens.size() > kMaxHistory) {
    throw Error("tokens: " + std::to_string(tokens.size()) + " are more than the limit of " +
                std::to_string(kMaxHistory));
  }
  check_tokens("tokens", tokens, kMaxVocabulary);
  const StandardFloats standard;
  const auto length = static_cast<i32>(tokens.size());
  Watermark watermark(key, 0);
  Arena measure;
  watermark.place(measure, length);
  const Buffer memory(measure.size());
  std::fill_n(memory.data(), memory.size(), std::byte{0});
  Arena arena(memory.data());
  watermark.place(arena, length);

  Detection found;
  for (i32 position = kWatermarkContext; position < length; ++position) {
    watermark.follow(tokens.data(), position);
    if (!watermark.marks(position)) continue;
    found.score -= std::log(-std::expm1(-double{watermark.noise(0).token(tokens[position])}));
    ++found.n_scored;
  }
  const double log_p = log_gamma_tail(found.n_scored, found.score);
  found.p_value = std::exp(log_p);
  found.log10_p_value = log_p / std::log(10.0);
  return found;
}

Detection detect(std::string_view text, const Vocabulary& vocabulary, std::uint64_t key) {
  return detect(vocabulary.tokenize(text), key);
}

}  // namespace tokendraw
