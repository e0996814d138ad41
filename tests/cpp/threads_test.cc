// Plans shared between threads, and thread pools other than lanefold's.
#include <atomic>
#include <thread>

#include "support.h"

namespace lanefold::test {
namespace {

using Task = void (*)(void*, int);

constinit std::atomic<int> host_calls{0};

void in_order(int count, Task task, void* context) {
  ++host_calls;
  for (int i = 0; i < count; ++i) task(context, i);
}

void in_reverse(int count, Task task, void* context) {
  ++host_calls;
  for (int i = count - 1; i >= 0; --i) task(context, i);
}

void on_fresh_threads(int count, Task task, void* context) {
  ++host_calls;
  std::vector<std::thread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::thread(task, context, i);
  for (std::thread& thread : threads) thread.join();
}

TEST(Threads, APlanAndItsWorkspaceRememberNothing) {
  for (const Problem& problem : parallel_problems()) {
    const Plans plans(problem, with_threads(3));
    std::vector<std::byte> workspace = plans.workspace();
    const Inputs inputs(problem);
    const Results results(problem);
    for (int round = 0; round < 4; ++round) {
      // New values at the same addresses, which a stale packed panel would not notice.
      for (const Tensor& input : {inputs.x1, inputs.x2, inputs.grad}) {
        const std::span<float> values = input.values<float>();
        std::rotate(values.data(), values.data() + (values.size() / 3),
                    values.data() + values.size());
      }
      plans.run(inputs, results, workspace);
      EXPECT_TRUE(same_bits(results, compute(problem, inputs, with_threads(1)))) << problem;
    }
  }
}

TEST(Threads, ManyCallersShareOnePlan) {
  const Problem problem{{150, 40}, {170, 40}};
  const Plans plans(problem, with_threads(3));
  ASSERT_GT(plans.forward.summary().threads, 1);
  ASSERT_GT(plans.backward.summary().threads, 1);
  const auto call_repeatedly = [&](uint64_t seed) {
    const Inputs inputs(problem, seed);
    const Results expected = compute(problem, inputs, with_threads(1));
    std::vector<std::byte> workspace = plans.workspace();
    for (int round = 0; round < 50; ++round) {
      const Results results(problem);
      plans.run(inputs, results, workspace);
      ASSERT_TRUE(same_bits(results, expected));
    }
  };
  std::vector<std::thread> callers(6);
  for (size_t i = 0; i < callers.size(); ++i) callers[i] = std::thread(call_repeatedly, i);
  for (std::thread& caller : callers) caller.join();
}

TEST(Threads, AHostsPoolGivesTheSameBits) {
  for (const Problem& problem : parallel_problems()) {
    const Inputs inputs(problem);
    const Results expected = compute(problem, inputs, with_threads(1));
    for (const ParallelFor parallel_for : {in_order, in_reverse, on_fresh_threads}) {
      const ScopedParallelFor host(parallel_for);
      host_calls = 0;
      EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(5)), expected)) << problem;
      EXPECT_GT(host_calls, 0) << problem;
    }
  }
}

TEST(Threads, NullBringsBackTheBuiltInPool) {
  const Problem problem = parallel_problems().front();
  const Inputs inputs(problem);
  set_parallel_for(in_order);
  set_parallel_for(nullptr);
  host_calls = 0;
  EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(5)),
                        compute(problem, inputs, with_threads(1))));
  EXPECT_EQ(host_calls, 0);
}

}  // namespace
}  // namespace lanefold::test
