// What one run shares with the threads that work for it: its pool, its progress, and a way to stop.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

#include "lanefold/detail/core/parallel.h"

namespace lanefold::detail {

class RunContext {
 public:
  using Report = std::function<bool(int64_t done, int64_t total)>;

  /// Unwinds a worker, and then the run, once the callback has asked to stop.
  struct Stopped {};

  /// Makes a context, which may be null, the current one of this thread while it lives.
  class Scope {
   public:
    explicit Scope(RunContext* context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    RunContext* previous_;
  };

  /// While it lives, this thread's tasks are part of the one that it is in, and count no pairs.
  class Inner {
   public:
    Inner();
    ~Inner();
    Inner(const Inner&) = delete;
    Inner& operator=(const Inner&) = delete;

   private:
    bool previous_;
  };

  /// `report` may be empty, and `parallel_for` null.
  RunContext(const Report& report, int64_t total, ParallelFor parallel_for);

  static RunContext* current();
  ParallelFor parallel_for() const { return parallel_for_; }

  /// Calls `work(argument)` as one of the run's workers.
  void work(void (*work)(void*), void* argument);
  void throw_if_stopped() const {
    if (stopped_.load(std::memory_order_relaxed)) throw Stopped{};
  }
  /// What the callback threw, if it did.
  std::exception_ptr failure() const { return failure_; }

 private:
  friend void note_work(int64_t pairs, int64_t terms);
  using Clock = std::chrono::steady_clock;

  bool is_reporter() const { return report_ && std::this_thread::get_id() == caller_; }
  void report_if_due();

  const Report& report_;
  int64_t total_;
  ParallelFor parallel_for_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point due_;
  std::exception_ptr failure_;
  std::atomic<int64_t> done_{0};
  std::atomic<int> busy_{0};
  std::atomic<bool> stopped_{false};
};

/// Long loops call this at least every few million terms. It may throw RunContext::Stopped.
void note_work(int64_t pairs, int64_t terms);

/// How many terms one value counts for, if its formula has this many instructions.
inline int64_t terms_per_value(int cost) { return 1 + (cost / 256); }

}  // namespace lanefold::detail
