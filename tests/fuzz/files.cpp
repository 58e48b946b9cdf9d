// Any bytes are read as logits or as a history, or refused by name; and they print as text.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "fuzz/fuzzer.h"
#include "io/history.h"
#include "io/npy.h"
#include "io/text.h"

namespace tokendraw::test {
namespace {

template <class Read>
void read_or_refuse(const std::string& path, Read read) {
  try {
    read();
  } catch (const Error& error) {
    expect(std::string_view(error.what()).starts_with(path + ": "), error.what());
  }
}

void expect_text(std::string_view bytes) {
  const std::string text = tools::escaped(bytes);
  expect(std::ranges::none_of(text, [](char c) { return (c & 0xFF) < ' ' || c == 0x7F; }),
         "a control byte is left");
  expect(tools::escaped(text) == text, "escaped text is not text");

  tools::TextStream stream;
  std::string streamed;
  for (const char& byte : bytes) streamed += stream.push({&byte, 1});
  expect(tools::escaped(streamed + stream.finish()) == text, "token boundaries change the text");
}

}  // namespace

void fuzz(std::string_view input) {
  static const std::string path =
      std::filesystem::temp_directory_path() / ("tokendraw-fuzz-" + std::to_string(getpid()));
  tools::File(path, "wb").write(input);
  read_or_refuse(path, [&] {
    const tools::Rows rows = tools::read_npy(path);
    const std::size_t logits = rows.count() * rows.width();
    expect(logits > 0 && logits * size_of(rows.type()) < input.size(), "logits from nowhere");
  });
  read_or_refuse(path, [&] {
    const tools::History history = tools::read_history(path);
    const Request request({}, kMaxVocabulary);
    tools::File(path, "wb").write(tools::history_json(history.start(request)));
    const tools::History again = tools::read_history(path);
    expect(again.prompt == history.prompt && again.output == history.output, "no round trip");
  });
  std::filesystem::remove(path);
  expect_text(input);
}

}  // namespace tokendraw::test
