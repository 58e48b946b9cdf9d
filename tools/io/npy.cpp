#include "io/npy.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "io/npy_header.h"
#include "io/text.h"

namespace tokendraw::tools {
namespace {

[[noreturn]] void refuse_truncated(const File& file, const NpyHeader& header) {
  file.refuse(
      format("truncated: its header promises %zu x %zu logits", header.rows, header.columns));
}

template <class Stored, class Element>
void read_elements(File& file, const NpyHeader& header, Element* out) {
  const std::size_t total = header.rows * header.columns;
  std::vector<Stored> chunk;
  for (std::size_t index = 0; index < total;) {
    chunk.resize(std::min<std::size_t>(total - index, 1 << 16));
    const std::size_t bytes = chunk.size() * sizeof(Stored);
    if (file.read(chunk.data(), bytes) < bytes) refuse_truncated(file, header);
    for (Stored& value : chunk) {
      if (header.swap_bytes) std::ranges::reverse(std::as_writable_bytes(std::span(&value, 1)));
      const std::size_t place =
          header.fortran_order ? index % header.rows * header.columns + index / header.rows : index;
      out[place] = static_cast<Element>(value);
      ++index;
    }
  }
}

}  // namespace

Rows read_npy(const std::string& path, bool padded) {
  File file(path);
  const NpyHeader header = read_npy_header(file);
  if (!padded && header.columns > kMaxVocabulary) {
    file.refuse(format("a row has %zu logits, and a vocabulary at most %d tokens", header.columns,
                       kMaxVocabulary));
  }
  // A header alone must not make us allocate. A pipe's size reads as the largest number.
  std::error_code no_size;
  if (std::filesystem::file_size(path, no_size) <
      header.rows * header.columns * header.element_size) {
    refuse_truncated(file, header);
  }

  Rows rows(header.rows, header.columns, header.element_size == 2 ? DType::f16 : DType::f32);
  if (header.element_size == 2)
    read_elements<std::uint16_t>(file, header, rows.data<std::uint16_t>());
  if (header.element_size == 4) read_elements<float>(file, header, rows.data<float>());
  if (header.element_size == 8) read_elements<double>(file, header, rows.data<float>());
  if (!file.read(1).empty()) file.refuse("more bytes follow the array; save one array to a file");
  return rows;
}

NpyWriter::NpyWriter(const std::string& path, std::size_t width) : file_(path, "wb") {
  file_.seek(SEEK_SET);  // a pipe is refused before anything is written to it
  file_.write(npy_header(0, width));
}

void NpyWriter::append(std::span<const float> row) {
  file_.seek(SEEK_END);
  try {
    file_.write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  } catch (const Error&) {
    file_.truncate(npy_header(rows_, row.size()).size() + rows_ * row.size_bytes());
    throw;
  }
  file_.seek(SEEK_SET);
  file_.write(npy_header(++rows_, row.size()));
}

}  // namespace tokendraw::tools
