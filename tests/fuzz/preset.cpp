// Any text is read as a front end's preset, in YAML or JSON and in each dialect, or refused in one
// clean line. What is read can be drawn from and saved.
#include "fuzz/promises.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/schema.h"

namespace tokendraw::test {
namespace {

void read_or_refuse(std::string_view text, const std::string& overrides) {
  static const Vocabulary vocabulary = toy_vocabulary();
  static Sampler sampler(vocabulary.size());
  static const Row row = ordinary_row(vocabulary.size());
  std::optional<Request> request;
  try {
    request = Request::from_json(text, vocabulary.size(), &vocabulary, {.overrides = overrides});
  } catch (const Error& error) {
    return expect_one_clean_line(error);
  }
  Sequence sequence(*request, {.seed = 1});
  sequence.accept_prompt(std::vector<Token>{1, 2, 1});
  expect_a_sound_step(sampler, sequence, row);
  Sequence restored = Sequence::restore(sequence.save());
  expect(expect_a_sound_step(sampler, restored, row).token ==
             expect_a_sound_step(sampler, sequence, row).token,
         "the restored sequence draws another token");
}

}  // namespace

void fuzz(std::string_view input) {
  read_or_refuse(input, "");
  const Dialect dialect = kDialects[input.size() % std::size(kDialects)];
  read_or_refuse(input, R"({"dialect": ")" + std::string(name_of(dialect)) + "\"}");
}

}  // namespace tokendraw::test
