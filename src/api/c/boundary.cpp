#include "api/c/boundary.h"

#include <array>
#include <cstdio>
#include <new>

namespace tokendraw::capi {
namespace {

// Fixed, so that running out of memory can be reported too.
thread_local std::array<char, 512> last_error{};

tokendraw_result report(tokendraw_result result, const char* function, const char* reason) {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, reason);
  return result;
}

}  // namespace

tokendraw_result report_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(TOKENDRAW_INVALID, function, error.what());
  } catch (const std::bad_alloc&) {
    return report(TOKENDRAW_OUT_OF_MEMORY, function, "out of memory");
  } catch (const std::exception& error) {
    return report(TOKENDRAW_FAILED, function, error.what());
  } catch (...) {
    return report(TOKENDRAW_FAILED, function, "a callback threw an exception");
  }
}

std::vector<std::string> copy_of(const tokendraw_text* texts, std::size_t count, const char* name) {
  std::vector<std::string> strings;
  for (const tokendraw_text& text : array(texts, count, name)) {
    const auto bytes = array(text.data, text.size, name);
    strings.emplace_back(bytes.begin(), bytes.end());
  }
  return strings;
}

}  // namespace tokendraw::capi

const char* tokendraw_last_error() { return tokendraw::capi::last_error.data(); }

int32_t tokendraw_version() { return TOKENDRAW_VERSION; }
