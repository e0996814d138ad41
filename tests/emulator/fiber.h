#pragma once

namespace lanefold::emulator {

/// A function with a stack of its own, which runs until it yields.
class Fiber {
 public:
  /// `entry` must never return.
  explicit Fiber(void (*entry)());
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void resume();
  /// Called on the fiber's own stack.
  void yield();

 private:
  void start();

  void (*entry_)();
  void* memory_;
  bool started_ = false;
  void* inside_[5] = {};
  void* outside_[5] = {};
};

}  // namespace lanefold::emulator
