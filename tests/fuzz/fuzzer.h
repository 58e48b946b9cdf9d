// What the fuzzers share. Each defines fuzz(), which ends the program where a promise is broken.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string_view>

namespace tokendraw::test {

void fuzz(std::string_view input);

inline void expect_no_fault(std::string_view fault) {
  if (fault.empty()) return;
  std::cerr << fault << '\n';
  std::abort();
}

inline void expect(bool holds, std::string_view fault) { expect_no_fault(holds ? "" : fault); }

}  // namespace tokendraw::test

// NOLINTNEXTLINE(misc-definitions-in-headers): a fuzzer is one file
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tokendraw::test::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
