// The GIL, for threads that may outlive the interpreter.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "core/threads/run_context.h"

namespace lanefold::python {

/// Once the interpreter is exiting, Python before 3.14 ends any other thread that asks for the GIL
/// by unwinding its stack, and nanobind's `catch (...)` would turn that into an abort. So the
/// thread sleeps here until the process ends, as it does from 3.14 on. `call` uses only Python's C
/// API.
template <class Call>
[[gnu::noinline]] void sleep_if_ended(Call call) {
  struct Sleeper {
    bool returned = false;
    ~Sleeper() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  call();
  sleeper.returned = true;
}

inline nanobind::object call_python(nanobind::handle function, const nanobind::tuple& arguments) {
  PyObject* result = nullptr;
  sleep_if_ended([&] { result = PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

/// Gives the GIL up while it lives.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  ~Unlocked() { lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  /// Takes the GIL back for `work`, on the same thread.
  template <class Work>
  void with_lock(Work work) const {
    struct Unlocker {
      ~Unlocker() { PyEval_SaveThread(); }
    };
    lock();
    const Unlocker unlocker;
    work();
  }

 private:
  void lock() const {
    sleep_if_ended([this] { PyEval_RestoreThread(thread_); });
  }

  PyThreadState* thread_;
};

/// Returns `work()`, which may plan for long. That starts with the GIL held, since most plans are
/// quick. From its first report on it runs without, and can be ended by Ctrl-C.
template <class Work>
auto yielding(Work work) {
  std::optional<Unlocked> unlocked;
  const detail::RunContext::Report report = [&](int64_t /*done*/, int64_t /*total*/) {
    if (!unlocked) unlocked.emplace();
    unlocked->with_lock([] {
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    });
    return true;
  };
  detail::RunContext context(report, 0, nullptr);
  const detail::RunContext::Scope scope(&context);
  try {
    return work();
  } catch (const detail::RunContext::Stopped&) {
    std::rethrow_exception(context.failure());
  }
}

}  // namespace lanefold::python
