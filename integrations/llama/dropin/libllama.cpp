#include "dropin/libllama.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "adapter/chain_member.h"
#include "dropin/launch.h"
#include "tokendraw/types.h"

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

// The library stays open for good, so that addresses in it remain valid.
void* open_loaded(const char* path) { return dlopen(path, RTLD_NOLOAD | RTLD_LAZY); }

std::optional<Interface> probe_program() {
  if (landmark() == nullptr) return std::nullopt;
  const char* path = object_at(landmark()).dli_fname;
  void* libllama = open_loaded(path);
  // An executable that has llama.cpp built in calls its own functions, whatever is preloaded.
  if (libllama == nullptr) return std::nullopt;
  try {
    const Interface found = probe_interface(libllama);
    llama::set_backend_init_takes_outputs(found.has_copy);
    return found;
  } catch (const Error& error) {
    refuse(std::string("cannot serve ") + path + ": " + error.what() +
           ". Use llama.cpp build 9222 or later, and a tokendraw that is at least as new");
  }
}

const std::optional<Interface>& program_interface() {
  static const std::optional<Interface> found = probe_program();
  return found;
}

// Looks in a loaded library and in those that it links.
void* find_in(const char* path, const char* name) {
  void* library = open_loaded(path);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  return is_same_library(function, kLandmark) ? nullptr : function;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

// The loader's order is the global libraries, then those that were opened with the caller. After a
// tail call the caller may be a stranger to llama.cpp, such as libffi, so any library will do last.
void* search_for(const char* name, const void* caller) {
  void* global = dlsym(RTLD_NEXT, name);
  std::vector<std::string> paths = loaded_libraries();
  if (const char* first = object_at(global != nullptr ? global : caller).dli_fname) {
    paths.insert(paths.begin(), first);
  }
  for (const std::string& path : paths) {
    if (void* function = find_in(path.c_str(), name)) return function;
  }
  refuse(std::string(name) + " was called, but no library defines it");
}

// Only the program that `tokendraw exec` started is told: its children may be anything.
__attribute__((constructor)) void start_up() {
  const bool is_first = is_first_program();
  if (is_serving()) {
    if (is_first) std::fputs("tokendraw: serving llama.cpp's samplers\n", stderr);
    if (std::getenv(kHeadVariable) != nullptr && dlsym(RTLD_NEXT, kCommonSamplerGet) == nullptr) {
      std::fprintf(
          stderr,
          "tokendraw: --head: %s does not link libllama-common, so llama.cpp computes the logits\n",
          program_invocation_name);
    }
  } else if (is_first) {
    std::fprintf(stderr,
                 "tokendraw: %s does not link libllama.so, so tokendraw leaves it alone. Of the "
                 "programs that it starts, only those that do are served\n",
                 program_invocation_name);
  }
}

}  // namespace

bool is_serving() { return program_interface().has_value(); }

bool is_first_program() {
  static const bool is_first = [] {
    const bool is_marked = std::getenv(kFirstProgramVariable) != nullptr;
    unsetenv(kFirstProgramVariable);
    return is_marked;
  }();
  return is_first;
}

const Interface& served_interface() { return *program_interface(); }

void* find_original(const char* name, const void* caller) {
  // Never destroyed: a program may call llama.cpp from a static destructor.
  static auto* const known = new std::map<std::pair<const char*, const void*>, void*>;
  static std::mutex mutex;
  const std::pair key(name, caller);
  if (const std::scoped_lock lock(mutex); known->contains(key)) return known->at(key);
  void* function = search_for(name, caller);
  const std::scoped_lock lock(mutex);
  return (*known)[key] = function;
}

llama_sampler* chain_of(const CommonSampler* sampler) {
  return TOKENDRAW_ORIGINAL_NAMED(chain_of, kCommonSamplerGet)(sampler);
}

bool is_same_library(const void* first, const void* second) {
  return object_at(first).dli_fbase == object_at(second).dli_fbase;
}

void refuse(const std::string& reason) {
  std::fprintf(stderr, "tokendraw: %s\n", reason.c_str());
  _exit(2);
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
