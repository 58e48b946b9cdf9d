// A saved sequence with any damage, and a checksum that hides it, is refused in one clean line or
// gives a sequence that works. The input's first byte picks the sequence, and the rest is a
// script for `damage`.
#include "fuzz/damage.h"
#include "fuzz/promises.h"
#include "sequence/text_hash.h"
#include "support/toy_vocabulary.h"

namespace tokendraw::test {
namespace {

// Between them they fill each part of the format.
constexpr const char* kRequests[] = {
    R"({"mirostat": 2, "temperature": 2})",
    R"({"dry_multiplier": 1, "dry_sequence_breakers": ["#", "a:"], "repeat_penalty": 2,
        "no_repeat_ngram_size": 2})",
    R"({"logit_bias": {"3": 1}, "bad_words_ids": [[1, 2]], "min_tokens": 9, "top_k": 5,
        "samplers": ["top_k", "adaptive_p"], "adaptive_target": 0.3})",
    R"({"watermark_key": 5, "top_p": 0.9, "xtc_probability": 0.5})",
    R"({"banned_strings": ["ab", "b#", "bb", "b a"], "logit_bias": {"2": 3}})",
    R"({"thinking_start_tags": ["<think>"], "thinking_end_tags": ["</think>"], "thinking_budget": 3,
        "post_thinking": {"top_k": 2, "dry_multiplier": 1}})",
    R"({"repetition_detection": {"max_pattern_size": 2, "min_count": 2}, "temperature": 0})"};
constexpr std::int32_t kWidest = 5000;
// The checksum follows the magic number and the version, and covers all that comes after it.
constexpr std::size_t kChecksumAt = 12;
constexpr std::size_t kBodyAt = 20;

Sampler& sampler() {
  static Sampler made(kWidest);
  return made;
}

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::string saved_after_some_steps(std::string_view json, bool can_rewind) {
  static const Vocabulary vocabulary = toy_vocabulary();
  Sequence sequence(Request::from_json(json, vocabulary.size(), &vocabulary),
                    {.seed = 1, .can_rewind = can_rewind});
  sequence.accept_prompt(std::vector<Token>{1, 2, 10});
  const Row row = ordinary_row(vocabulary.size());
  for (int step = 0; step < 6; ++step) expect_a_sound_step(sampler(), sequence, row);
  sampler().draw(sequence, row.logits());
  const std::vector<std::byte> bytes = sequence.save();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void repair_checksum(std::string& saved) {
  if (saved.size() < kBodyAt) return;
  const u64 checksum = fnv1a(bytes_of(saved).subspan(kBodyAt));
  std::memcpy(&saved[kChecksumAt], &checksum, sizeof checksum);
}

void expect_to_work(Sequence& sequence) {
  const std::vector<std::byte> saved = sequence.save();
  expect(Sequence::restore(saved).save() == saved, "no round trip");
  if (sequence.request().n_vocab() > kWidest) return;
  // Otherwise it would take a random seed, and a failure would not repeat.
  sequence.set_seed(1);
  const Row row = ordinary_row(sequence.request().n_vocab());
  for (int step = 0; step < 3; ++step) expect_a_sound_step(sampler(), sequence, row);
  if (sequence.n_forgotten() > 0) return;
  sequence.roll_back(static_cast<std::int32_t>(sequence.history().size() / 2));
  expect_a_sound_step(sampler(), sequence, row);
}

}  // namespace

void fuzz(std::string_view input) {
  static const std::vector<std::string> sequences = [] {
    std::vector<std::string> all;
    for (const bool can_rewind : {false, true}) {
      for (const char* json : kRequests) all.push_back(saved_after_some_steps(json, can_rewind));
    }
    return all;
  }();
  if (input.empty()) return;
  const std::string& whole = sequences[(input[0] & 0xFF) % sequences.size()];
  std::string saved = whole;
  damage(saved, input.substr(1));
  repair_checksum(saved);
  std::optional<Sequence> restored;
  try {
    restored = Sequence::restore(bytes_of(saved));
  } catch (const Error& error) {
    expect(saved != whole, error.what());
    return expect_one_clean_line(error);
  }
  expect_to_work(*restored);
}

}  // namespace tokendraw::test
