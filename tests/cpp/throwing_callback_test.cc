// What a host's pool or a progress callback throws reaches the caller, and no work goes on after
// it.
#include <pthread.h>

#include <latch>
#include <stdexcept>
#include <thread>

#include "core/threads/host_pool.h"
#include "lanefold/c_api.h"
#include "support.h"

namespace lanefold::test {
namespace {

using Task = void (*)(void*, int);

// The work that a pool still had when it threw.
std::vector<std::thread> running;
std::vector<std::function<void()>> queued;

void finish_leftovers() {
  for (std::thread& thread : std::exchange(running, {})) thread.join();
  for (const auto& task : std::exchange(queued, {})) task();
}

[[noreturn]] void throws_at_once(int /*count*/, Task /*task*/, void* /*context*/) {
  throw std::length_error("the pool is full");
}

void throws_after_one_task(int count, Task task, void* context) {
  task(context, count - 1);
  throws_at_once(count, task, context);
}

void throws_after_all_tasks(int count, Task task, void* context) {
  for (int i = 0; i < count; ++i) task(context, i);
  throws_at_once(count, task, context);
}

void throws_with_tasks_running(int count, Task task, void* context) {
  const auto started = std::make_shared<std::latch>(count - 1);
  for (int i = 1; i < count; ++i) {
    running.emplace_back([=] {
      started->count_down();
      task(context, i);
    });
  }
  started->wait();
  throws_at_once(count, task, context);
}

void throws_with_tasks_queued(int count, Task task, void* context) {
  for (int i = 1; i < count; ++i) queued.emplace_back([=] { task(context, i); });
  throws_at_once(count, task, context);
}

// A real pool would get to the old tasks during its next job.
void runs_leftovers_first(int count, Task task, void* context) {
  finish_leftovers();
  for (int i = 0; i < count; ++i) task(context, i);
}

class ThrowingPool : public testing::TestWithParam<ParallelFor> {
 protected:
  void expect_library_works() const {
    EXPECT_TRUE(same_bits(compute(problem_, inputs_, with_threads(3)), expected_));
  }

  const Problem problem_ = parallel_problems().front();
  const Inputs inputs_{problem_};
  const Results expected_ = compute(problem_, inputs_, with_threads(1));
};

TEST_P(ThrowingPool, NothingIsWrittenAfterTheException) {
  const Plans plans(problem_, with_threads(3));
  for (const Progress& progress : {Progress(), Progress([](int64_t, int64_t) { return true; })}) {
    const Results results(problem_);
    std::vector<std::byte> workspace = plans.workspace();
    const auto run = [&] {
      const ScopedParallelFor host(GetParam());
      plans.forward.run({inputs_.x1.data, inputs_.x2.data}, {results.dist.data}, workspace,
                        {.progress = progress});
    };
    EXPECT_EQ(message_of<std::length_error>(run), "the pool is full");
    const std::span<float> distances = results.dist.values<float>();
    std::ranges::fill(distances, -1);
    finish_leftovers();
    EXPECT_EQ(std::ranges::count(distances, -1), std::ssize(distances));
    plans.run(inputs_, results, workspace);
    EXPECT_TRUE(same_bits(results, expected_));
  }
}

TEST_P(ThrowingPool, ItsLeftoversDisturbNoLaterCall) {
  {
    const ScopedParallelFor host(GetParam());
    EXPECT_THROW(compute(problem_, inputs_, with_threads(3)), std::length_error);
  }
  const ScopedParallelFor host(runs_leftovers_first);
  expect_library_works();
}

INSTANTIATE_TEST_SUITE_P(Moments, ThrowingPool,
                         testing::Values(throws_at_once, throws_after_one_task,
                                         throws_after_all_tasks, throws_with_tasks_running,
                                         throws_with_tasks_queued));

TEST(HostPool, ServesAnyNumberOfCallsAtOnce) {
  constexpr int kDepth = 300;
  struct Nest {
    static void task(void* context, int index) {
      Nest& nest = *static_cast<Nest*>(context);
      ++nest.tasks;
      if (index == 0 && ++nest.depth < kDepth)
        detail::run_on_host_pool(runs_leftovers_first, 2, task, context);
    }
    int depth = 0;
    int tasks = 0;
  } nest;
  detail::run_on_host_pool(runs_leftovers_first, 2, Nest::task, &nest);
  EXPECT_EQ(nest.tasks, 2 * kDepth);
}

TEST(ThrowingCallback, MayEndItsThreadPartWay) {
  const float one = 1;
  const ConstView many(&one, {int64_t{1} << 20, 3}, {0, 0});
  const int threads_before = get_num_threads();
  set_num_threads(3);
  std::thread([&] {
    knn(many, many, 1, {.progress = [](int64_t, int64_t) -> bool { pthread_exit(nullptr); }});
    ADD_FAILURE() << "the thread went on";
  }).join();
  set_num_threads(threads_before);
  const Problem problem = parallel_problems().front();
  const Inputs inputs(problem);
  EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(3)),
                        compute(problem, inputs, with_threads(1))));
}

TEST(ThrowingCallback, BecomesAStatusInC) {
  constexpr int64_t kPoints = 2000;
  std::vector<float> line(kPoints);
  std::vector<float> results(kPoints);
  for (int64_t i = 0; i < kPoints; ++i) line[i] = static_cast<float>(i);
  int64_t shape[] = {kPoints, 1};
  const DLTensor x = {line.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  const DLTensor out = {results.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, nullptr, 0};
  const DLTensor* tensors[] = {&x, &x, &out};
  const lf_operands operands = {&tensors[0], 2, &tensors[2], 1};
  const lf_attribute cold = {"temperature", LF_REAL, 0, 1e-3, nullptr, 0};
  const int threads_before = get_num_threads();
  set_num_threads(3);
  lf_plan* plan = nullptr;
  ASSERT_EQ(lf_plan_create("softmin", &operands, &cold, 1, &plan), LF_OK) << lf_last_error();
  set_num_threads(threads_before);
  size_t bytes = 0;
  ASSERT_EQ(lf_plan_workspace_size(plan, &bytes), LF_OK);
  std::vector<std::byte> workspace(bytes);
  const auto run = [&](lf_progress progress) {
    return lf_plan_run_with_progress(plan, &operands, workspace.data(), bytes, nullptr, progress,
                                     nullptr);
  };

  {
    const ScopedParallelFor host(throws_after_one_task);
    EXPECT_EQ(run(nullptr), LF_INTERNAL_ERROR);
    EXPECT_STREQ(lf_last_error(), "the pool is full");
  }
  struct NoStandardException {};
  EXPECT_EQ(run([](void*, int64_t, int64_t) -> int { throw NoStandardException{}; }),
            LF_INTERNAL_ERROR);
  EXPECT_STREQ(lf_last_error(), "an unknown exception was thrown");

  std::thread([&] {
    run([](void*, int64_t, int64_t) -> int { pthread_exit(nullptr); });
    ADD_FAILURE() << "the thread went on";
  }).join();

  std::ranges::fill(results, -1);
  EXPECT_EQ(run(nullptr), LF_OK);
  EXPECT_EQ(std::ranges::count(results, 0), kPoints);
  lf_plan_destroy(plan);
}

}  // namespace
}  // namespace lanefold::test
