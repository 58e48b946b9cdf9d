#include "dropin/libllama.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "dropin/launch.h"
#include "llama_compat.h"

namespace tokendraw::dropin {
namespace {

constexpr const char* kLandmark = "llama_sampler_init";

Dl_info object_at(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info;
}

// We stand in for no function of this name, so it shows where libllama is, if it is anywhere.
void* landmark() { return dlsym(RTLD_DEFAULT, kLandmark); }

void* find(const char* name) {
  if (landmark() == nullptr) return nullptr;
  static void* const libllama = dlopen(object_at(landmark()).dli_fname, RTLD_NOLOAD | RTLD_LAZY);
  return dlsym(libllama, name);
}

[[noreturn]] void refuse(const std::string& reason) {
  const char* path = object_at(landmark()).dli_fname;
  std::fprintf(stderr,
               "tokendraw: cannot serve %s: %s. It needs llama.cpp build 9222 or later, and "
               "tokendraw built against it: make LLAMA_PREFIX=DIR\n",
               path != nullptr ? path : "this program", reason.c_str());
  _exit(2);
}

bool check_interface() {
  for (const char* name : {kLandmark, "llama_set_sampler", "llama_log_get"}) find_original(name);
  const std::string difference = llama::interface_difference(find_original, find);
  if (!difference.empty()) refuse("its " + difference + " is not the one tokendraw was built for");
  return true;
}

// Only the program that `tokendraw exec` started is told: its children may be anything.
__attribute__((constructor)) void start_up() {
  const bool is_first = std::getenv(kFirstProgramVariable) != nullptr;
  unsetenv(kFirstProgramVariable);
  if (landmark() != nullptr) {
    require_libllama(landmark());
    if (is_first) std::fputs("tokendraw: serving llama.cpp's samplers\n", stderr);
  } else if (is_first) {
    std::fprintf(stderr,
                 "tokendraw: %s does not link libllama.so, so tokendraw does not sample for it, "
                 "only for programs that it starts\n",
                 program_invocation_name);
  }
}

}  // namespace

void require_libllama(const void* caller) {
  [[maybe_unused]] static const bool checked = [caller] {
    // A program may have opened its libllama late, for itself alone.
    if (landmark() == nullptr) {
      dlopen(object_at(caller).dli_fname, RTLD_NOLOAD | RTLD_LAZY | RTLD_GLOBAL);
    }
    return check_interface();
  }();
}

void* find_original(const char* name) {
  void* function = find(name);
  if (function == nullptr) refuse(std::string("it has no ") + name);
  return function;
}

bool is_internal_call(const void* caller) {
  static const void* const libllama = object_at(landmark()).dli_fbase;
  static const void* const dropin = object_at(kLandmark).dli_fbase;
  // dladdr searches a whole symbol table. Neither library is ever unloaded, so answers stay true.
  thread_local std::map<const void*, bool> known;
  const auto [entry, is_new] = known.try_emplace(caller);
  if (is_new) {
    const void* object = object_at(caller).dli_fbase;
    entry->second = object == libllama || object == dropin;
  }
  return entry->second;
}

}  // namespace tokendraw::dropin
