// A child can use the library, whatever another thread of its parent was doing in it.
#include <atomic>
#include <thread>

#include "allocator.h"
#include "processes.h"
#include "small_calls.h"
#include "support.h"

namespace lanefold::test {
namespace {

// At each allocation of `call`, another thread forks a child that makes the same call.
void fork_at_each_allocation(const std::function<bool()>& call) {
  int forks = 0;
  bool right = false;
  {
    const AllocationHook hook([&] {
      if (testing::Test::HasFailure()) return true;
      std::thread([&] {
        wait_until_other_threads_sleep();
        EXPECT_TRUE(in_forked_child(call)) << "at allocation " << forks;
      }).join();
      ++forks;
      return true;
    });
    right = call();
  }
  EXPECT_TRUE(right);
  EXPECT_GT(forks, 0);
}

class ParallelCall {
 public:
  // Allocates nothing, once the pool has started.
  void run() { plans_.run(inputs_, results_, workspace_); }
  bool is_right() const { return same_bits(results_, expected_); }
  bool is_right_anew() const {
    return same_bits(compute(problem_, inputs_, with_threads(3)), expected_);
  }

 private:
  Problem problem_ = parallel_problems().front();
  Inputs inputs_{problem_};
  Results expected_ = compute(problem_, inputs_, with_threads(1));
  Results results_{problem_};
  Plans plans_{problem_, with_threads(3)};
  std::vector<std::byte> workspace_ = plans_.workspace();
};

TEST(Fork, DuringTheFirstUse) {
  in_fresh_process([] {
    for (const std::string_view name : kFirstUses) fork_at_each_allocation(small_call(name).run);
  });
}

// The pool holds its lock while it starts a thread.
TEST(Fork, WhileThePoolStarts) {
  in_fresh_process([] {
    ParallelCall call;
    fork_at_each_allocation([&] {
      call.run();
      return call.is_right();
    });
  });
}

TEST(Fork, WhileThePoolWorks) {
  ParallelCall call;
  call.run();
  wait_until_other_threads_sleep();
  std::atomic<bool> started = false;
  std::atomic<bool> stop = false;
  std::thread caller([&] {
    for (started = true; !stop;) call.run();
  });
  while (!started) std::this_thread::yield();
  for (int i = 0; i < 5; ++i)
    EXPECT_TRUE(in_forked_child([&] { return call.is_right_anew() && thread_count() >= 3; }));
  stop = true;
  caller.join();
  EXPECT_TRUE(call.is_right());
}

}  // namespace
}  // namespace lanefold::test
