// A screen with its memory, and its file in a cache.
#pragma once

#include <filesystem>
#include <string>

#include "head/screen.h"
#include "sequence/buffer.h"

namespace tokendraw::cpu {

class StoredScreen {
 public:
  StoredScreen() = default;
  // Its memory holds zeros.
  explicit StoredScreen(const ScreenShape& shape);

  explicit operator bool() const { return screen_.bits > 0; }
  const Screen& operator*() const { return screen_; }
  const Screen* operator->() const { return &screen_; }
  [[nodiscard]] const Buffer& memory() const { return memory_; }

  void describe(Head::Info& info) const {
    if (!*this) return;
    info.bits = screen_.bits;
    info.expected_share = screen_.constants->expected_share;
    info.screen_bytes = memory_.size();
  }

 private:
  Buffer memory_;
  Screen screen_;
};

// The place of one layer's screen in a folder. docs/head.md gives the format.
class ScreenFile {
 public:
  // It reads all the weights, since the file is tied to them by a hash.
  ScreenFile(const Matrix& weights, const float* bias, const HeadOptions& options);

  // Empty unless the file is whole, and was made for these weights and options.
  [[nodiscard]] StoredScreen load() const;
  // A cache is only a saving, so a folder that cannot be written is no error.
  void save(const StoredScreen& stored) const;

 private:
  [[nodiscard]] std::string header_for(Screen screen) const;

  i32 n_vocab_;
  i32 width_;
  std::string key_;
  std::filesystem::path path_;
};

}  // namespace tokendraw::cpu
