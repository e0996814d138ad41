// Leaving a scope in ways other than return and throw.
#pragma once

#include <exception>

namespace lanefold::detail {

/// For a `catch (...)`. A callback may end its thread, as Python does to daemon threads at exit.
/// glibc then unwinds the stack with something that is no C++ exception, and aborts if it is kept.
inline void rethrow_if_thread_is_exiting() {
  if (!std::current_exception()) throw;
}

/// Runs an action at the end of its scope, however that is left.
template <class Action>
class OnExit {
 public:
  explicit OnExit(Action action) : action_(action) {}
  ~OnExit() { action_(); }
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;

 private:
  Action action_;
};

}  // namespace lanefold::detail
