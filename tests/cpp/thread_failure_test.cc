// A thread that cannot start leaves its share to the others, and a later call tries again.
#include <pthread.h>

#include <system_error>
#include <thread>

#include "processes.h"
#include "support.h"

namespace lanefold::test {
namespace {

// While it lives, a new thread asks for a stack larger than the address space.
class NoNewThreads {
 public:
  NoNewThreads() {
    EXPECT_EQ(pthread_getattr_default_np(&before_), 0);
    pthread_attr_t vast;
    pthread_attr_init(&vast);
    EXPECT_EQ(pthread_attr_setstacksize(&vast, size_t{1} << 60), 0);
    EXPECT_EQ(pthread_setattr_default_np(&vast), 0);
    pthread_attr_destroy(&vast);
  }
  ~NoNewThreads() {
    pthread_setattr_default_np(&before_);
    pthread_attr_destroy(&before_);
  }
  NoNewThreads(const NoNewThreads&) = delete;
  NoNewThreads& operator=(const NoNewThreads&) = delete;

 private:
  pthread_attr_t before_;
};

TEST(FailedThreadStart, CostsOnlySpeed) {
  in_fresh_process([] {
    constexpr int kThreads = 4;
    const Problem problem = parallel_problems().front();
    ASSERT_EQ(problem.forward(with_threads(kThreads)).summary().threads, kThreads);
    const Inputs inputs(problem);
    const Results expected = compute(problem, inputs, with_threads(1));
    // The pool has none of the threads that it wants, then one, then two.
    for (int threads = 2; threads <= kThreads; ++threads) {
      int before = 0;
      {
        const NoNewThreads limit;
        ASSERT_THROW(std::thread([] {}).join(), std::system_error);
        before = thread_count();
        EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(kThreads)), expected));
        EXPECT_EQ(thread_count(), before);
      }
      EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(threads)), expected));
      EXPECT_EQ(thread_count(), before + 1);
    }
  });
}

}  // namespace
}  // namespace lanefold::test
