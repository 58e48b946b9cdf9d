// The libllama of the program that the drop-in was loaded into. The drop-in links none of its own.
#pragma once

#include <string>

#include "dropin/interface.h"

namespace tokendraw::dropin {

// libllama-common holds the sampling loop of llama.cpp's own tools. This is its sampler, and the
// function that gives a sampler's chain.
struct CommonSampler;
inline constexpr const char* kCommonSamplerGet = "_Z18common_sampler_getPK14common_sampler";

// A process is served if it has libllama when it starts. The first call ends it if that library's
// interface is unknown. In any other process, every stand-in only passes its call on.
bool is_serving();

// Whether this is the program that `tokendraw exec` started, and not one of its children.
bool is_first_program();

// Only for a process that is served.
const Interface& served_interface();

// The definition that a call would have reached without the drop-in. `caller` is an address in the
// code that made the call, and `name` is a literal.
void* find_original(const char* name, const void* caller);

// libllama's samplers clone themselves through the constructors and then write to the result, so
// calls that come from it, or that it passes on to our own caller, must get its own samplers.
bool is_internal_call(const void* caller);

llama_sampler* chain_of(const CommonSampler* sampler);

// Whether two addresses lie in one shared library or executable.
bool is_same_library(const void* first, const void* second);

// Prints the reason, and ends the process with status 2.
[[noreturn]] void refuse(const std::string& reason);

}  // namespace tokendraw::dropin

// A process that is left alone may open several copies of llama.cpp, so its callers share nothing.
#define TOKENDRAW_ORIGINAL_NAMED(function, name)                                                 \
  reinterpret_cast<decltype(&(function))>([](const void* caller) {                               \
    if (!tokendraw::dropin::is_serving()) return tokendraw::dropin::find_original(name, caller); \
    static void* const original = tokendraw::dropin::find_original(name, caller);                \
    return original;                                                                             \
  }(__builtin_return_address(0)))

#define TOKENDRAW_ORIGINAL(function) TOKENDRAW_ORIGINAL_NAMED(function, #function)

#define TOKENDRAW_STAND_IN extern "C" __attribute__((visibility("default")))
