#include "io/file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <utility>

namespace tokendraw::tools {
namespace {

// A second reader would find it empty, and an empty prompt is no error.
std::FILE* take_standard_input() {
  static bool is_taken = false;
  if (std::exchange(is_taken, true)) throw Error("-: standard input can hold only one file");
  return stdin;
}

std::map<std::string, std::string> kept_files;

std::FILE* open_file(const std::string& path, const char* mode) {
  if (mode[0] != 'r') return std::fopen(path.c_str(), mode);
  if (const auto kept = kept_files.find(path); kept != kept_files.end()) {
    return fmemopen(kept->second.data(), kept->second.size(), mode);
  }
  return path == "-" ? take_standard_input() : std::fopen(path.c_str(), mode);
}

}  // namespace

const std::string& read_and_keep(const std::string& path, std::size_t limit_mib) {
  std::string bytes = File(path).read_all(limit_mib);
  return kept_files[path] = std::move(bytes);
}

void require_writable(const std::string& path) {
  const auto refuse = [&](int error) { throw Error(path + ": " + std::strerror(error)); };
  std::error_code unknown;
  if (std::filesystem::is_directory(path, unknown)) refuse(EISDIR);
  if (access(path.c_str(), W_OK) == 0) return;
  if (errno != ENOENT || path.empty()) refuse(errno);
  if (access((std::filesystem::path(path).parent_path() / ".").c_str(), W_OK) != 0) refuse(errno);
}

File::File(std::string path, const char* mode)
    : path_(std::move(path)), file_(open_file(path_, mode)) {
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

bool File::truncate(std::size_t size) {
  return ftruncate(fileno(file_.get()), static_cast<off_t>(size)) == 0;
}

void File::refuse(const std::string& reason) const { throw Error(path_ + ": " + reason); }

}  // namespace tokendraw::tools
