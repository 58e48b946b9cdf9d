// The libllama of the program that the drop-in was loaded into. The drop-in links none of its own.
#pragma once

namespace tokendraw::dropin {

// Checks the program's libllama the first time, and ends the process if it is not one that this
// build can serve. `caller` is an address in the code that called a function we stand in for.
void require_libllama(const void* caller);

// libllama's own definition of a function that we stand in for.
void* find_original(const char* name);

// libllama's samplers clone themselves through the constructors and then write to the result, so
// calls that come from it, or that it passes on to our own caller, must get its own samplers.
bool is_internal_call(const void* caller);

}  // namespace tokendraw::dropin

#define TOKENDRAW_ORIGINAL(function)                                           \
  [](const void* caller) {                                                     \
    tokendraw::dropin::require_libllama(caller);                               \
    static void* const original = tokendraw::dropin::find_original(#function); \
    return reinterpret_cast<decltype(&(function))>(original);                  \
  }(__builtin_return_address(0))

#define TOKENDRAW_STAND_IN extern "C" __attribute__((visibility("default")))
