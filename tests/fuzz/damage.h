// Damages a file that this version wrote, so that no seed has to be kept up with a format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tokendraw::test {

// Each four bytes of the script are one change: two for its place, its kind, and a value.
inline void damage(std::string& file, std::string_view script) {
  // Counts at their limits, and the bits of extreme floats.
  constexpr std::uint32_t kWords[] = {0,          1,          2,          13,         14,
                                      64,         0xFFFF,     1 << 22,    1 << 24,    0x7FFFFFFF,
                                      0x80000000, 0xFFFFFFFE, 0xFFFFFFFF, 0x7F7FFFFF, 0xFF7FFFFF,
                                      0x7F800000, 0xFF800000, 0xBF800000};
  for (; script.size() >= 4 && !file.empty(); script.remove_prefix(4)) {
    const std::size_t place = ((script[0] & 0xFF) << 8 | (script[1] & 0xFF)) % file.size();
    const std::size_t value = script[3] & 0xFF;
    switch (script[2] & 7) {
      case 0:
        file.erase(place, value % 16 + 1);
        break;
      case 1:
        file.insert(place, value % 16 + 1, '\0');
        break;
      case 2:
      case 3:
      case 4:
        std::memcpy(&file[place], &kWords[value % std::size(kWords)],
                    std::min<std::size_t>(4, file.size() - place));
        break;
      default:
        file[place] = script[3];
    }
  }
}

}  // namespace tokendraw::test
