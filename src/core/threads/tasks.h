#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/memory/arena.h"
#include "core/range.h"
#include "core/threads/float_mode.h"
#include "core/threads/run_context.h"

namespace lanefold::detail {

/// Runs the tasks on `own`, or on the process's pool if that is null.
void run_in_parallel(ParallelFor own, int count, void (*task)(void*, int), void* context);

/// The process's pool lets go of the workers that calls on this many threads do not need.
void shrink_pool(int threads);

/// One worker's end of the numbers [0, count), which are each handed out once. It claims a run of
/// them at a time: long ones at first, since memory streams best in order, and short ones near the
/// end, so that the workers finish together.
class TaskQueue {
 public:
  static int64_t run_for(int64_t left, int workers) {
    return 1 + (left / (int64_t{4} * workers + 1));
  }

  /// A worker's first run is fixed, so that small repeated calls find their data in its caches.
  TaskQueue(std::atomic<int64_t>& unclaimed, int64_t count, int workers, int worker)
      : unclaimed_(unclaimed),
        count_(count),
        workers_(workers),
        next_(worker * run_for(count, workers)),
        end_(next_ + run_for(count, workers)) {}

  bool take(int64_t& task) {
    if (next_ == end_) {
      const int64_t left = count_ - unclaimed_.load(std::memory_order_relaxed);
      const int64_t run = run_for(std::max<int64_t>(left, 0), workers_);
      next_ = unclaimed_.fetch_add(run, std::memory_order_relaxed);
      end_ = next_ + run;
    }
    task = next_++;
    return task < count_;
  }

 private:
  std::atomic<int64_t>& unclaimed_;
  int64_t count_;
  int workers_;
  int64_t next_;
  int64_t end_;
};

/// Calls `work(worker, queue)` for up to `workers` workers at once; each drains the shared queue,
/// so a slow or late thread delays little. `worker` names the scratch memory that it may use.
template <class Work>
void run_tasks(int workers, int64_t count, Work work) {
  if (count == 0) return;
  workers = static_cast<int>(std::min<int64_t>(workers, count));
  struct Shared {
    Work& work;
    int64_t count;
    int workers;
    RunContext* context;
    std::atomic<bool> has_overflowed{false};
    alignas(64) std::atomic<int64_t> unclaimed{0};
  } shared{work, count, workers, RunContext::current()};
  shared.unclaimed = workers * TaskQueue::run_for(count, workers);
  const auto run_worker = [](void* argument, int worker) {
    Shared& state = *static_cast<Shared*>(argument);
    const DefaultFloatMode mode;
    const OverflowWatch watch;
    auto drain = [&] {
      TaskQueue queue(state.unclaimed, state.count, state.workers, worker);
      state.work(worker, queue);
    };
    if (state.context == nullptr) {
      const RunContext::Scope none(nullptr);
      drain();
    } else {
      state.context->work([](void* task) { (*static_cast<decltype(drain)*>(task))(); }, &drain);
    }
    if (OverflowWatch::has_seen_any()) state.has_overflowed = true;
  };
  if (workers == 1) {
    run_worker(&shared, 0);
  } else {
    const ParallelFor own = shared.context != nullptr ? shared.context->parallel_for() : nullptr;
    run_in_parallel(own, workers, run_worker, &shared);
  }
  if (shared.has_overflowed) OverflowWatch::note();
  if (shared.context != nullptr) shared.context->throw_if_stopped();
}

/// Calls `work(task)` for each of `count` tasks that need no scratch memory.
void for_each_task(int workers, int64_t count, auto work) {
  run_tasks(workers, count, [work](int /*worker*/, TaskQueue& queue) {
    for (int64_t task = 0; queue.take(task);) work(task);
  });
}

void for_each_piece(int workers, const Pieces& pieces, auto work) {
  for_each_task(workers, pieces.count(), [&](int64_t task) { work(pieces[task]); });
}

/// Some workers, each with its own scratch memory.
struct Crew {
  int workers;
  std::byte* scratch;
  int64_t bytes;

  Crew only(int worker) const { return {1, scratch + (worker * bytes), bytes}; }

  /// Calls `work(tools, task)` for each task, with the Tools that its worker made from `job`.
  template <class Tools>
  void run(const auto& job, int64_t count, auto work) const {
    run_tasks(workers, count, [&](int worker, TaskQueue& queue) {
      Arena arena(only(worker).scratch);
      Tools tools(job, arena);
      for (int64_t task = 0; queue.take(task);) work(tools, task);
    });
  }
  /// The same, with `work(tools, piece)` for each piece.
  template <class Tools>
  void share(const auto& job, const Pieces& pieces, auto work) const {
    run<Tools>(job, pieces.count(), [&](Tools& tools, int64_t task) { work(tools, pieces[task]); });
  }
};

/// Crew::run on the job's own threads, whose Workers lie one after another in `scratch`.
template <class Worker>
void run_with_workers(const auto& job, int64_t count, std::byte* scratch, auto work) {
  const Crew crew{job.workers, scratch, bytes_taken_by<Worker>(job)};
  crew.run<Worker>(job, count, work);
}

}  // namespace lanefold::detail
