#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "tokendraw/types.h"

namespace tokendraw::tools {

// A file or pipe; "-" reads standard input. Every failure throws an Error that starts with its
// path.
class File {
 public:
  explicit File(std::string path, const char* mode = "rb");

  // Returns fewer bytes only where the file ends.
  std::size_t read(void* data, std::size_t size);
  std::string read(std::size_t size);
  // All of a text file. Refuses one that is longer than the limit, without reading the rest.
  std::string read_all(std::size_t limit_mib);

  void write(std::string_view bytes);
  void seek(int origin);
  // Drops what follows the first `size` bytes. Returns false for a file that cannot be cut.
  bool truncate(std::size_t size);

  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const {
      if (file != stdin) std::fclose(file);
    }
  };

  std::string path_;
  std::unique_ptr<std::FILE, Close> file_;
};

// Reads all of a text file, and makes every later File of that path read the same bytes. So two
// readers can share a pipe.
const std::string& read_and_keep(const std::string& path, std::size_t limit_mib);

// Throws what opening the path for writing would, as far as can be told without touching it.
void require_writable(const std::string& path);

// Runs `work`, and names `source` in any Error that it throws.
template <class Work>
auto blaming(const std::string& source, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(source + ": " + error.what());
  }
}

}  // namespace tokendraw::tools
