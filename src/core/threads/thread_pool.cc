// The default parallel_for. Any number of callers share the workers, and each caller works too, so
// a call finishes even if no worker ever wakes or starts.
#include <hwy/cache_control.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "core/platform/platform.h"
#include "core/threads/host_pool.h"
#include "core/threads/tasks.h"
#include "core/threads/thread_exit.h"

namespace lanefold {
namespace {

// Waking a sleeping thread takes about this long, so a thread spins for no longer before it sleeps.
constexpr std::chrono::microseconds kSpinTime{60};

template <class Ready>
bool spin_until(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 16; ++i) {
      if (ready()) return true;
      hwy::Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class ThreadPool {
 public:
  void run(int count, void (*task)(void*, int), void* context) {
    Job job{.task = task, .context = context, .count = count, .unfinished = count - 1};
    std::unique_lock lock(mutex_);
    start_workers(count - 1);
    job.later = jobs_;
    jobs_ = &job;
    const int wanted = std::min(sleepers_, count - 1);
    lock.unlock();
    unclaimed_.fetch_add(count - 1);
    for (int i = 0; i < wanted; ++i) work_arrived_.notify_one();

    // A task throws nothing, but it may end this thread, and the job is on its stack.
    const detail::OnExit join([&] { finish(job); });
    task(context, 0);
    finish(job);
  }

  /// Workers beyond this many exit once they are idle.
  void keep_at_most(int workers) {
    const std::scoped_lock lock(mutex_);
    most_workers_ = workers;
    if (workers_ > most_workers_) work_arrived_.notify_all();
  }

 private:
  struct Job {
    void (*task)(void*, int);
    void* context;
    int count;
    std::atomic<int> unfinished;
    int next = 1;
    Job* later = nullptr;
  };

  void finish(Job& job) {
    const auto finished = [&] { return job.unfinished.load() == 0; };
    if (finished()) return;
    std::unique_lock lock(mutex_, std::defer_lock);
    acquire(lock);
    while (job.next < job.count) run_one(job, lock);
    lock.unlock();
    if (spin_until(finished)) return;
    lock.lock();
    job_finished_.wait(lock, finished);
  }

  // Spins first: the lock is held for far less time than blocking on it would take.
  static void acquire(std::unique_lock<std::mutex>& lock) {
    if (!lock.try_lock() && !spin_until([&] { return lock.try_lock(); })) lock.lock();
  }

  void run_one(Job& job, std::unique_lock<std::mutex>& lock) {
    const int index = job.next++;
    unclaimed_.fetch_sub(1);
    if (job.next == job.count) {
      Job** link = &jobs_;
      while (*link != &job) link = &(*link)->later;
      *link = job.later;
    }
    lock.unlock();
    const detail::OnExit count_down([&] {
      acquire(lock);
      // The caller may return as soon as the count is 0, so `job` is not touched afterwards.
      if (job.unfinished.fetch_sub(1) == 1) job_finished_.notify_all();
    });
    job.task(job.context, index);
  }

  void start_workers(int wanted) {
    most_workers_ = std::max(most_workers_, wanted);
    for (; workers_ < wanted; ++workers_) {
      try {
        std::thread([this] { work(); }).detach();
      } catch (const std::exception&) {
        return;  // The caller does the missing threads' share.
      }
    }
  }

  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      while (jobs_ != nullptr) run_one(*jobs_, lock);
      if (workers_ > most_workers_) break;
      lock.unlock();
      const bool arrived = spin_until([&] { return unclaimed_.load() > 0; });
      acquire(lock);
      if (arrived || jobs_ != nullptr || workers_ > most_workers_) continue;
      ++sleepers_;
      work_arrived_.wait(lock);
      --sleepers_;
    }
    --workers_;
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable job_finished_;
  Job* jobs_ = nullptr;
  int workers_ = 0;
  int most_workers_ = 0;
  int sleepers_ = 0;
  std::atomic<int> unclaimed_{0};
};

// The pool is never destroyed, since its threads outlive static destructors. A forked child has
// none of those threads, and may find the lock held, so it starts a new pool.
constinit std::atomic<ThreadPool*> pool{nullptr};
[[maybe_unused]] const bool kForkHandler =
    detail::platform::on_fork(nullptr, nullptr, [] { pool.store(nullptr); });

void pool_parallel_for(int count, void (*task)(void*, int), void* context) {
  ThreadPool* current = pool.load();
  if (current == nullptr) {
    std::unique_ptr<ThreadPool> fresh(new (std::nothrow) ThreadPool);
    if (!fresh) {  // Earlier steps may have written outputs, so it is too late to refuse the call.
      for (int i = 0; i < count; ++i) task(context, i);
      return;
    }
    if (pool.compare_exchange_strong(current, fresh.get())) current = fresh.release();
  }
  current->run(count, task, context);
}

constinit std::atomic<ParallelFor> chosen_parallel_for{nullptr};

}  // namespace

void set_parallel_for(ParallelFor parallel_for) { chosen_parallel_for.store(parallel_for); }

void detail::shrink_pool(int threads) {
  if (ThreadPool* const current = pool.load()) current->keep_at_most(threads - 1);
}

void detail::run_in_parallel(ParallelFor own, int count, void (*task)(void*, int), void* context) {
  if (const ParallelFor host = own != nullptr ? own : chosen_parallel_for.load())
    run_on_host_pool(host, count, task, context);
  else
    pool_parallel_for(count, task, context);
}

}  // namespace lanefold
