#include "io/file.h"

#include <cerrno>
#include <cstring>
#include <utility>

namespace tokendraw::tools {

File::File(std::string path, const char* mode)
    : path_(std::move(path)),
      file_(std::fopen(path_ == "-" && mode[0] == 'r' ? "/dev/stdin" : path_.c_str(), mode)) {
  if (!file_) refuse(std::strerror(errno));
}

std::size_t File::read(void* data, std::size_t size) {
  const std::size_t count = std::fread(data, 1, size, file_.get());
  if (std::ferror(file_.get()) != 0) refuse(std::strerror(errno));
  return count;
}

std::string File::read(std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(read(bytes.data(), size));
  return bytes;
}

std::string File::read_all(std::size_t limit_mib) {
  std::string bytes;
  while (std::feof(file_.get()) == 0) {
    bytes += read(std::size_t{1} << 16);
    if (bytes.size() > limit_mib << 20) refuse("larger than " + std::to_string(limit_mib) + " MiB");
  }
  if (bytes.find('\0') != std::string::npos) {
    refuse("holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  return bytes;
}

void File::write(std::string_view bytes) {
  const std::size_t count = std::fwrite(bytes.data(), 1, bytes.size(), file_.get());
  if (count != bytes.size() || std::fflush(file_.get()) != 0) refuse(std::strerror(errno));
}

void File::seek(int origin) {
  if (std::fseek(file_.get(), 0, origin) != 0) refuse(std::strerror(errno));
}

void File::refuse(const std::string& reason) const { throw Error(path_ + ": " + reason); }

}  // namespace tokendraw::tools
