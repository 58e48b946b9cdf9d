// Any text is read as a request, or refused in one clean line. What follows a zero byte is a row of
// raw floats, on which every back end must give the same sound answer.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "fuzz/every_backend.h"
#include "fuzz/promises.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/schema.h"

namespace tokendraw::test {
namespace {

constexpr std::int32_t kWidths[] = {14, 200, 1100, 5000};

// Damaged text is seldom a request, so after a `*` each pair of bytes picks a field and its value.
std::string json_of(std::string_view text) {
  constexpr const char* kValues[] = {
      "0",     "1",          "2",     "3",        "-1",        "0.5",         "0.1",   "0.9999999",
      "10",    "1e-45",      "1e-38", "1e-7",     "1e7",       "3e38",        "-3e38", "1e-320",
      "1e300", "2147483647", "[1]",   "[[1, 2]]", R"("vllm")", R"("mtxpdke")"};
  if (!text.starts_with('*')) return std::string(text);
  std::string json;
  for (std::size_t i = 1; i + 1 < text.size(); i += 2) {
    json.append(i == 1 ? "{\"" : ", \"")
        .append(setting_infos()[(text[i] & 0xFF) % setting_infos().size()].name);
    json.append("\": ").append(kValues[(text[i + 1] & 0xFF) % std::size(kValues)]);
  }
  return json + "}";
}

// The first byte picks the width, and the floats after it repeat to fill the row.
Row row_of(std::string_view bytes) {
  std::vector<float> values(kWidths[bytes.empty() ? 0 : bytes[0] & 3]);
  const std::size_t count = bytes.empty() ? 0 : (bytes.size() - 1) / sizeof(float);
  for (std::size_t i = 0; count > 0 && i < values.size(); ++i) {
    std::memcpy(&values[i], &bytes[1 + i % count * sizeof(float)], sizeof(float));
  }
  return Row(values);
}

bool may_fail(const Request& request, const Row& row) {
  const std::span<const Stage> stages = request.stages();
  const bool bans = !stages.empty() && info_of(stages.front()).position == Position::first;
  return bans || !std::ranges::all_of(row.values(), [](float x) { return std::isfinite(x); });
}

std::optional<Request> read(std::string_view json, std::int32_t n_vocab) {
  static const Vocabulary vocabulary = toy_vocabulary();
  try {
    return Request::from_json(json, n_vocab, n_vocab == vocabulary.size() ? &vocabulary : nullptr);
  } catch (const Error& error) {
    expect_one_clean_line(error);
    return std::nullopt;
  }
}

}  // namespace

void fuzz(std::string_view input) {
  static EveryBackend backends(std::ranges::max(kWidths));
  const std::string_view json = input.substr(0, input.find('\0'));
  const Row row = row_of(input.substr(std::min(json.size() + 1, input.size())));
  const auto n_vocab = static_cast<std::int32_t>(row.values().size());
  const std::optional<Request> request = read(json_of(json), n_vocab);
  if (!request) return;

  Case given{input.size(), n_vocab, request->settings(), {1, 2, 1}, {2, 1}, {row, row}};
  given.settings.seed = given.settings.seed.value_or(1) % 0xFFFFFFFF;
  Sequence sequence(*request, {.seed = given.settings.seed});
  sequence.accept_prompt(given.prompt);
  for (int step = 0; step < 4; ++step) {
    const Draw draw = expect_a_sound_step(backends.best(), sequence, row);
    expect(draw.status == Status::ok || may_fail(*request, row), "a finite row failed");
  }
  // A case has no vocabulary.
  if (n_vocab != kWidths[0]) expect_no_fault(backends.disagreement(given));
}

}  // namespace tokendraw::test
