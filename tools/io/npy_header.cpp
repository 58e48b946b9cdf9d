#include "io/npy_header.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <vector>

#include "io/text.h"

namespace tokendraw::tools {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 1 << 20;
constexpr std::size_t kMostElements = std::size_t{1} << 48;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

// The Python dictionary that describes the array, without spaces and with one kind of quote.
std::string read_dictionary(File& file) {
  const std::string start = file.read(kMagic.size() + 2);
  if (start.empty()) file.refuse("the file is empty");
  if (start.starts_with("PK")) {
    file.refuse("a zip archive (.npz or .pt), not a .npy file; save one array with numpy.save");
  }
  if (!start.starts_with(kMagic)) file.refuse("not a .npy file; save the logits with numpy.save");
  const auto next = [&](std::size_t size) {
    std::string bytes = file.read(size);
    if (bytes.size() < size) file.refuse("truncated inside its .npy header");
    return bytes;
  };
  const int version = start[kMagic.size()] & 0xFF;
  const std::string length_bytes = next(version == 1 ? 2 : 4);
  if (version < 1 || version > 3) file.refuse(format("unknown .npy version %d", version));

  std::size_t length = 0;
  for (std::size_t i = length_bytes.size(); i-- > 0;)
    length = length << 8 | (length_bytes[i] & 0xFF);
  if (length > kLongestHeader) file.refuse("the .npy header is longer than 1 MiB");
  std::string dictionary = next(length);
  std::erase_if(dictionary, [](char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; });
  std::ranges::replace(dictionary, '"', '\'');
  return dictionary;
}

// What lies between `before` and the next `after`.
std::string_view field(const File& file, std::string_view dictionary, std::string_view before,
                       std::string_view after) {
  const std::size_t start = dictionary.find(before);
  const std::size_t end =
      start == std::string::npos ? start : dictionary.find_first_of(after, start + before.size());
  if (end == std::string::npos) file.refuse("the .npy header lacks " + std::string(before));
  return dictionary.substr(start + before.size(), end - start - before.size());
}

void read_type(const File& file, std::string_view type, NpyHeader& header) {
  const std::string given(type.substr(0, 40));
  if (type.starts_with('\'')) type = type.substr(1, type.size() - 2);
  if (type.find_first_of("<>=|") == 0) {
    header.swap_bytes = (type[0] == '<' || type[0] == '>') && type[0] != kNativeOrder;
    type.remove_prefix(1);
  }
  if (type != "f2" && type != "f4" && type != "f8") {
    file.refuse("the dtype is " + given + "; logits must be float16, float32 or float64");
  }
  header.element_size = type[1] - '0';
}

void read_shape(const File& file, std::string_view text, NpyHeader& header) {
  const std::string given = "the shape is (" + std::string(text.substr(0, 80)) + ")";
  std::vector<std::size_t> shape;
  while (!text.empty()) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), shape.emplace_back());
    text.remove_prefix(end - text.begin());
    if (text.starts_with('L')) text.remove_prefix(1);  // Python 2 wrote these
    if (error != std::errc() || (!text.empty() && text[0] != ',')) {
      file.refuse(given + ", which is not a list of sizes");
    }
    if (!text.empty()) text.remove_prefix(1);
  }
  // A model's output is (batch, positions, vocabulary), and often one of the first two is 1.
  if (shape.size() > 2)
    shape.erase(std::remove(shape.begin(), shape.end() - 1, 1), shape.end() - 1);
  if (shape.empty() || shape.size() > 2) file.refuse(given + "; logits must be 1-D or 2-D");
  header.rows = shape.size() == 2 ? shape[0] : 1;
  header.columns = shape.back();
  if (header.rows == 0 || header.columns == 0) file.refuse(given + ", which is empty");
  if (header.rows > kMostElements / header.columns) file.refuse(given + ", which is too large");
}

}  // namespace

NpyHeader read_npy_header(File& file) {
  const std::string dictionary = read_dictionary(file);
  NpyHeader header;
  read_type(file, field(file, dictionary, "'descr':", ",}"), header);
  read_shape(file, field(file, dictionary, "'shape':(", ")"), header);
  const std::string_view order = field(file, dictionary, "'fortran_order':", ",}");
  if (order != "True" && order != "False") file.refuse("fortran_order is neither True nor False");
  header.fortran_order = order == "True";
  return header;
}

std::string npy_header(std::size_t rows, std::size_t columns) {
  constexpr int kDictionarySize = 118;  // the data then starts at byte 128
  const std::string dictionary =
      format("{'descr': '%cf4', 'fortran_order': False, 'shape': (%zu, %zu), }", kNativeOrder, rows,
             columns);
  return std::string(kMagic) + std::string{1, 0, kDictionarySize, 0} +
         format("%-*s\n", kDictionarySize - 1, dictionary.c_str());
}

}  // namespace tokendraw::tools
