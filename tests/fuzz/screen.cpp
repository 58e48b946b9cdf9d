// A cached screen with any damage is passed over. Where its checksum hides the damage, its bounds
// may be wrong, and a step must still end with a token of the vocabulary or a status. The input's
// first byte picks the case, and the rest is a script for `damage`.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "fuzz/damage.h"
#include "fuzz/fuzzer.h"
#include "support/random_head.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tokendraw::test {
namespace {

constexpr std::int32_t kTokens = 300;
constexpr std::int32_t kWidth = 40;
constexpr const char* kRequests[] = {R"({"top_k": 5})", R"({"min_p": 0.1, "repeat_penalty": 2})",
                                     R"({"temperature": 0.5})", R"({"temperature": 0})"};

// A layer, and a folder that holds its screen.
struct Cache {
  explicit Cache(bool for_drafts) {
    options.draft = for_drafts;
    options.cache = std::filesystem::temp_directory_path() /
                    ("tokendraw-fuzz-" + std::to_string(getpid()) + (for_drafts ? "-draft" : ""));
    const Head builder(layer.layer(), layer.options(options));
    path = std::filesystem::directory_iterator(options.cache)->path();
    whole = (std::stringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  }
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  ~Cache() { std::filesystem::remove_all(options.cache); }

  Random random{1};
  RandomHead layer{random, kTokens, kWidth};
  std::vector<float> state = layer.usual_state(random);
  HeadOptions options;
  std::filesystem::path path;
  std::string whole;
};

// The checksum covers two numbers of the header, and all that follows the header.
void repair_checksum(std::string& file) {
  const auto value_of = [&](const std::string& name) {
    const std::string key = '"' + name + "\":\"";
    const std::size_t at = file.find(key);
    return at == std::string::npos ? file.size() : at + key.size();
  };
  const auto number = [&](const char* name) {
    return static_cast<std::int32_t>(std::strtol(&file[value_of(name)], nullptr, 10));
  };
  std::uint64_t header_size = 0;
  if (file.size() < sizeof header_size) return;
  std::memcpy(&header_size, file.data(), sizeof header_size);
  if (header_size > file.size() - sizeof header_size) return;
  const std::int32_t shape[] = {number("coded"), number("bits")};
  const std::string covered = std::string(reinterpret_cast<const char*>(shape), sizeof shape) +
                              file.substr(sizeof header_size + header_size);
  const XXH128_hash_t hash = XXH3_128bits(covered.data(), covered.size());
  std::ostringstream digits;
  for (const std::uint64_t half : {hash.high64, hash.low64})
    digits << std::hex << std::setfill('0') << std::setw(16) << half;
  file.replace(value_of("checksum"), digits.str().size(), digits.str());
}

}  // namespace

void fuzz(std::string_view input) {
  static const Cache caches[] = {Cache(false), Cache(true)};
  static Sampler sampler(kTokens);
  if (input.empty()) return;
  const Cache& cache = caches[input[0] & 1];
  const bool hides_damage = (input[0] & 6) != 0;
  std::string file = cache.whole;
  damage(file, input.substr(1));
  const bool is_whole = file == cache.whole;
  if (hides_damage) repair_checksum(file);
  std::ofstream(cache.path, std::ios::binary) << file;

  const Head head(cache.layer.layer(), cache.options);
  const bool is_loaded = head.info().from_cache;
  expect(is_loaded || !is_whole, "a whole screen was passed over");
  expect(!is_loaded || is_whole || hides_damage, "a damaged screen was loaded");
  if (!is_loaded) return;
  Sequence sequence(Request::from_json(kRequests[input[0] >> 3 & 3], kTokens), {.seed = 1});
  for (int step = 0; step < 2; ++step) {
    const Draw draw = sampler.draw(sequence, head(cache.state));
    if (draw.status != Status::ok) return;
    expect(draw.token >= 0 && draw.token < kTokens, "the token is outside the vocabulary");
    sequence.accept(draw.token);
  }
}

}  // namespace tokendraw::test
