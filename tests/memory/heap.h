// This program replaces operator new, to count allocations and to make them fail.
#pragma once

#include <atomic>
#include <cstddef>
#include <limits>

namespace tokendraw::test {

inline constexpr long kNever = std::numeric_limits<long>::max();

inline std::atomic<long> allocations{0};
inline std::atomic<long> releases{0};
inline std::atomic<std::size_t> all_bytes{0};
inline std::atomic<std::size_t> aligned_bytes{0};  // the emulated device's memory is among these
// Once `allocations` reaches it, every allocation fails.
inline std::atomic<long> first_failure{kNever};

}  // namespace tokendraw::test
