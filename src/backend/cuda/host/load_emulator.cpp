#include <dlfcn.h>

#include <filesystem>

#include "backend/cuda/host/runtime.h"

namespace tokendraw::cuda {
namespace {

using Factory = Runtime* (*)();

// The module lies beside this library. An archive has no place of its own, so the loader's search
// path comes second.
Factory load_emulator() {
  constexpr const char* kName = "libtokendraw-emulator.so";
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_emulator), &self);
  const auto beside = std::filesystem::path(self.dli_fname != nullptr ? self.dli_fname : "")
                          .replace_filename(kName);
  for (const char* path : {beside.c_str(), kName}) {
    if (void* module = dlopen(path, RTLD_NOW)) {
      return reinterpret_cast<Factory>(dlsym(module, "tokendraw_new_emulated_runtime"));
    }
  }
  throw Error(
      std::string("cuda-emulated: ") + kName +
      " cannot be loaded. It is built where Boost.Context is installed (libboost-context-dev)");
}

}  // namespace

std::unique_ptr<Runtime> emulated_runtime() {
  static const Factory make = load_emulator();
  return std::unique_ptr<Runtime>(make());
}

}  // namespace tokendraw::cuda
