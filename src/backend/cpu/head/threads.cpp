#include "backend/cpu/head/threads.h"

#include <dlfcn.h>
#include <unistd.h>

namespace tokendraw::cpu {
namespace {

const pid_t kLoadedBy = getpid();

// The library stays open for good. ggml's back ends keep theirs out of the global scope.
void* loaded_function(const char* name) {
  void* library = dlopen("libgomp.so.1", RTLD_NOLOAD | RTLD_LAZY);
  return dlsym(library != nullptr ? library : RTLD_DEFAULT, name);
}

}  // namespace

StepThreads::StepThreads(i32 count)
    : count_(count),
      parallel_(reinterpret_cast<Parallel>(loaded_function("GOMP_parallel"))),
      own_(count) {}

// In a forked process, OpenMP would wait for threads that are not there.
bool StepThreads::can_borrow() const { return parallel_ != nullptr && getpid() == kLoadedBy; }

}  // namespace tokendraw::cpu
