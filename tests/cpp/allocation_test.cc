// Running a plan allocates nothing.
#include "allocator.h"
#include "support.h"

namespace lanefold::test {
namespace {

template <class Call>
int64_t allocations_in(Call call) {
  const int64_t before = allocation_count();
  call();
  return allocation_count() - before;
}

int64_t allocations_in_run(const Problem& problem, const Inputs& inputs, int threads) {
  const Plans plans(problem, with_threads(threads));
  const Results results(problem);
  std::vector<std::byte> workspace = plans.workspace();
  const auto run = [&] { plans.run(inputs, results, workspace); };
  if (threads > 1) run();  // The pool starts its threads when they are first wanted.
  return allocations_in(run);
}

TEST(Allocation, TheCounterSeesTheLibrary) {
  const Inputs inputs({{4, 3}, {5, 3}});
  EXPECT_GT(allocations_in([&] { cdist(inputs.x1, inputs.x2); }), 0);
}

TEST(Allocation, NoneInAnyLayout) {
  for (const Problem& problem : parallel_problems()) {
    const Inputs inputs(problem);
    EXPECT_EQ(allocations_in_run(problem, inputs, 1), 0) << problem;
    EXPECT_EQ(allocations_in_run(problem, inputs, 3), 0) << problem;
  }
}

TEST(Allocation, NoneInASearch) {
  const Inputs inputs({{300, 3}, {900, 3}});
  const Tensor distances(DType::kFloat32, {300, 4});
  const Tensor indices(DType::kInt64, {300, 4});
  for (const int64_t method : {1, 2, 3}) {
    const Plan plan = ops::nearest().plan(
        {inputs.x1.spec, inputs.x2.spec},
        {{"k", 4}, {"max_distance", 0.5}, {"method", method}, {"metric", Metric("cosine")}}, {},
        with_threads(1));
    std::vector<std::byte> workspace(plan.workspace_bytes());
    const auto run = [&] {
      plan.run({inputs.x1.data, inputs.x2.data, nullptr, nullptr, nullptr, nullptr},
               {distances.data, indices.data}, workspace);
    };
    EXPECT_EQ(allocations_in(run), 0) << method;
  }
}

TEST(Allocation, NoneInASumThatSkips) {
  const Inputs inputs({{300, 3}, {900, 3}});
  const Tensor sums(DType::kFloat32, {300, 3});
  for (const SumMethod method : {SumMethod::kTree, SumMethod::kGrid}) {
    const Plan plan =
        ops::kernel_matmul().plan({inputs.x1.spec, inputs.x2.spec, inputs.x2.spec},
                                  {{"method", static_cast<int64_t>(method)}}, {}, with_threads(1));
    std::vector<std::byte> workspace(plan.workspace_bytes());
    const auto run = [&] {
      plan.run({inputs.x1.data, inputs.x2.data, inputs.x2.data}, {sums.data}, workspace);
    };
    EXPECT_EQ(allocations_in(run), 0) << static_cast<int>(method);
  }
}

// Subnormal points take the scaled sums and the general gradient; an infinite one takes the retry.
TEST(Allocation, NoneOnTheRarePathsOfAnyNorm) {
  for (const double p : kEveryNorm) {
    for (const DType dtype : kEveryFloat) {
      const Problem problem{{9, 20}, {13, 20}, p, true, dtype};
      const Inputs inputs(problem, 1, Magnitude::kSubnormal);
      if (dtype == DType::kFloat64) inputs.grad.values<double>()[0] = kInf;
      EXPECT_EQ(allocations_in_run(problem, inputs, 1), 0) << problem;
    }
  }
}

}  // namespace
}  // namespace lanefold::test
