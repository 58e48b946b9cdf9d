#include "backend/cpu/head/stored_screen.h"

#include <sys/mman.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "backend/sequence_impl.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tokendraw::cpu {
namespace {

constexpr int kVersion = 1;
constexpr u64 kLongestHeader = 4096;
constexpr std::size_t kHugePage = 2 << 20;

class Hash {
 public:
  Hash() { XXH3_128bits_reset(&state_); }

  void add(const void* data, std::size_t size) { XXH3_128bits_update(&state_, data, size); }

  [[nodiscard]] std::string text() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    char digits[33];
    std::snprintf(digits, sizeof digits, "%016llx%016llx",
                  static_cast<unsigned long long>(hash.high64),
                  static_cast<unsigned long long>(hash.low64));
    return digits;
  }

 private:
  XXH3_state_t state_{};
};

// Calls visit(name, bytes, their number, the name of their type, its size).
template <class Visit>
void each_tensor(Screen screen, Visit visit) {
  screen.each_array([&]<class T>(const char* name, T* array, i64 count) {
    const i64 size = lesser<i64>(sizeof(T), 4);
    visit(name, reinterpret_cast<char*>(array), count * static_cast<i64>(sizeof(T)),
          size == 1   ? "U8"
          : size == 2 ? "BF16"
                      : "F32",
          size);
  });
}

}  // namespace

StoredScreen::StoredScreen(const ScreenShape& shape) : screen_{shape} {
  Arena measure;
  screen_.place(measure);
  const bool is_large = measure.size() > kHugePage;
  memory_ = Buffer(measure.size(), is_large ? kHugePage : Arena::kAlignment);
#ifdef MADV_HUGEPAGE
  // Every step reads all of it, and small pages would each cost a walk of the page tables.
  if (is_large) madvise(memory_.data(), memory_.size(), MADV_HUGEPAGE);
#endif
  std::fill_n(memory_.data(), memory_.size(), std::byte{0});
  Arena arena(memory_.data());
  screen_.place(arena);
}

ScreenFile::ScreenFile(const Matrix& weights, const float* bias, const HeadOptions& options)
    : n_vocab_(weights.n_rows), width_(weights.width) {
  Hash hash;
  const double kind = weights.decode != nullptr ? -1 : static_cast<double>(weights.type);
  const double given[] = {kVersion, 1.0 * n_vocab_, 1.0 * width_,
                          kind,     options.risk,   1.0 * options.draft};
  hash.add(given, sizeof given);
  // The same bytes may mean other weights to another decoder.
  std::vector<float> decoded(width_);
  for (Token id = 0; id < n_vocab_; ++id) {
    if (weights.decode != nullptr) {
      weights.read(id, decoded.data());
      hash.add(decoded.data(), width_ * sizeof(float));
    } else {
      hash.add(weights.row(id), width_ * size_of(weights.type));
    }
  }
  if (bias != nullptr) hash.add(bias, n_vocab_ * sizeof(float));
  key_ = hash.text();
  path_ = std::filesystem::path(options.cache) / (key_ + ".safetensors");
}

std::string ScreenFile::header_for(Screen screen) const {
  nlohmann::json header;
  Hash hash;
  const i32 shape[] = {screen.n_coded, screen.bits};
  hash.add(shape, sizeof shape);
  i64 offset = 0;
  each_tensor(screen, [&](const char* name, char* data, i64 bytes, const char* type, i64 size) {
    header[name] = {
        {"dtype", type}, {"shape", {bytes / size}}, {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
    hash.add(data, bytes);
  });
  header["__metadata__"] = {{"format", "tokendraw-screen"},
                            {"version", std::to_string(kVersion)},
                            {"layer", key_},
                            {"coded", std::to_string(screen.n_coded)},
                            {"bits", std::to_string(screen.bits)},
                            {"checksum", hash.text()}};
  std::string text = header.dump();
  text.resize(ceil_div<std::size_t>(text.size(), 8) * 8, ' ');
  return text;
}

StoredScreen ScreenFile::load() const {
  std::ifstream file(path_, std::ios::binary);
  u64 size = 0;
  if (!file.read(reinterpret_cast<char*>(&size), sizeof size) || size > kLongestHeader) return {};
  std::string text(size, '\0');
  file.read(text.data(), static_cast<std::streamsize>(size));
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto number = [&](const char* name, i32 most) {
    const auto place = nlohmann::json::json_pointer("/__metadata__") / name;
    if (!header.contains(place) || !header[place].is_string()) return 0;
    const i64 value =
        std::strtoll(header[place].get_ref<const std::string&>().c_str(), nullptr, 10);
    return value > 0 && value <= most ? static_cast<i32>(value) : 0;
  };
  const ScreenShape shape{n_vocab_, width_, number("coded", width_ - kLeading),
                          number("bits", kMostBits)};
  if (shape.n_coded == 0 || shape.bits == 0) return {};

  StoredScreen stored(shape);
  each_tensor(*stored, [&](auto, char* data, i64 bytes, auto, auto) { file.read(data, bytes); });
  if (!file || file.peek() != std::ifstream::traits_type::eof()) return {};
  // The header holds the key and the checksum, so it is whole only if it is the one that we would
  // write.
  return header_for(*stored) == text ? std::move(stored) : StoredScreen();
}

void ScreenFile::save(const StoredScreen& stored) const {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  // Other processes may be building the same screen, or reading it.
  const std::string partial = path_.string() + "." + std::to_string(random_seed());
  std::ofstream file(partial, std::ios::binary);
  const std::string header = header_for(*stored);
  const u64 size = header.size();
  file.write(reinterpret_cast<const char*>(&size), sizeof size) << header;
  each_tensor(*stored, [&](auto, char* data, i64 bytes, auto, auto) { file.write(data, bytes); });
  file.close();
  if (file) std::filesystem::rename(partial, path_, ignored);
  std::filesystem::remove(partial, ignored);
}

}  // namespace tokendraw::cpu
