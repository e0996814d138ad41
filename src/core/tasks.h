#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/float_mode.h"
#include "lanefold/core/parallel.h"

namespace lanefold::detail {

ParallelFor current_parallel_for();

/// Hands out the numbers [0, count), each once.
class TaskQueue {
 public:
  explicit TaskQueue(int64_t count) : count_(count) {}
  bool take(int64_t& task) {
    task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_;
  }
  bool empty() const { return next_.load(std::memory_order_relaxed) >= count_; }

 private:
  std::atomic<int64_t> next_{0};
  int64_t count_;
};

/// Calls `work(worker, queue)` for up to `workers` workers at once; each drains the shared queue,
/// so a slow or late thread delays nothing. `worker` names the scratch memory that it may use.
template <class Work>
void run_tasks(int workers, int64_t count, Work work) {
  struct Shared {
    Work& work;
    TaskQueue queue;
  } shared{work, TaskQueue(count)};
  const auto run_worker = [](void* context, int worker) {
    Shared& state = *static_cast<Shared*>(context);
    if (state.queue.empty()) return;
    const DefaultFloatMode mode;
    state.work(worker, state.queue);
  };
  if (workers <= 1 || count <= 1) {
    run_worker(&shared, 0);
  } else {
    current_parallel_for()(static_cast<int>(std::min<int64_t>(workers, count)), run_worker,
                           &shared);
  }
}

}  // namespace lanefold::detail
