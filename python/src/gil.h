// Once the interpreter is exiting, Python before 3.14 ends any other thread that asks for the GIL,
// by unwinding its stack. That aborts the process when it meets a destructor or a catch-all. So
// such a thread is put to sleep here instead, as later Pythons do themselves.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace tokendraw::python {

// Calls a function of Python's C API that may have to take the GIL.
template <class Call>
auto or_sleep_at_exit(Call call) {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

// Lets other threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    or_sleep_at_exit([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace tokendraw::python
