// Planning needs no data, and works for machines other than this one.
#include "support.h"

namespace lanefold::test {
namespace {

constexpr int64_t kMillion = 1000000;
constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = kKiB * kKiB;

std::vector<Machine> other_machines() {
  std::vector<Machine> machines;
  for (const CpuTarget target : {CpuTarget::kBaseline, CpuTarget::kAvx2, CpuTarget::kAvx512}) {
    for (const int threads : {1, 5, 64}) {
      machines.push_back({target, threads, 8 * kKiB, 64 * kKiB});
      machines.push_back({target, threads, 48 * kKiB, 2 * kMiB});
      machines.push_back({target, threads, 128 * kKiB, 32 * kMiB});
    }
  }
  return machines;
}

// Calls `check(problem, machine)` for each shape under several norms, dtypes and machines.
template <class Check>
void for_each_plan(Items<Problem> shapes, Check check) {
  for (Problem problem : shapes) {
    for (const double p : {1.0, 2.0, 2.5, kInf}) {
      for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
        problem.p = p;
        problem.dtype = dtype;
        for (const Machine& machine : other_machines()) {
          check(problem, machine);
          if (testing::Test::HasFailure()) FAIL() << problem << " on " << describe(machine);
        }
      }
    }
  }
}

void expect_all_threads(Items<Problem> shapes) {
  for_each_plan(shapes, [](const Problem& problem, const Machine& machine) {
    EXPECT_EQ(problem.forward(machine).summary().threads, machine.threads);
    EXPECT_EQ(problem.backward(machine).summary().threads, machine.threads);
  });
}

size_t workspace_bound(const Plan& plan, DType dtype) {
  int64_t elements = 0;
  for (const auto& specs : {plan.inputs(), plan.outputs()}) {
    for (const OptionalSpec& spec : specs) elements += spec ? spec->count() : 0;
  }
  return (elements * size_of(compute_dtype(dtype))) + (16 * kMiB * plan.summary().threads);
}

std::string described(const std::vector<OptionalSpec>& specs) {
  std::string text;
  for (const OptionalSpec& spec : specs) {
    text += spec ? std::string(name_of(spec->dtype)) + to_string(spec->shape) + ";" : "none;";
  }
  return text;
}

TEST(Planning, InfersShapesWithoutData) {
  const TensorSpec x1(DType::kBFloat16, {2, 1, 3 * kMillion, 3});
  const TensorSpec x2(DType::kBFloat16, {4, 5 * kMillion, 3});
  const std::vector<OptionalSpec> dist = ops::cdist().infer({x1, x2});
  ASSERT_EQ(described(dist), "bfloat16(2, 4, 3000000, 5000000);");
  EXPECT_EQ(described(ops::cdist().plan({x1, x2}).outputs()), described(dist));
  EXPECT_EQ(described(ops::cdist_backward().infer({dist[0], x1, x2})), described({x1, x2}));
  EXPECT_EQ(described(ops::cdist_backward().infer({dist[0], x1, x2}, {{"needs_x1", false}})),
            described({std::nullopt, x2}));
}

TEST(Planning, NamesTheKernelOfAnyTarget) {
  const Problem problem{{40, 8}, {50, 8}, 3, true, DType::kFloat64};
  EXPECT_EQ(problem.forward({.target = CpuTarget::kAvx512}).summary().kernel,
            "cdist/whole3/float64/avx512");
  EXPECT_EQ(problem.backward({.target = CpuTarget::kBaseline}).summary().kernel,
            "cdist_backward/whole3/float64/baseline");
}

TEST(Planning, SmallCachesGetSmallTiles) {
  const Problem problem{{4096, 128}, {4096, 128}};
  EXPECT_LT(problem.forward({.l1_bytes = 8 * kKiB, .l2_bytes = 64 * kKiB}).workspace_bytes(),
            problem.forward({.l1_bytes = 48 * kKiB, .l2_bytes = 2 * kMiB}).workspace_bytes());
}

TEST(Planning, OneRowAgainstAMillionGetsAllThreads) {
  expect_all_threads({{{1, 16}, {kMillion, 16}},
                      {{kMillion, 16}, {1, 16}},
                      {{1, 768}, {kMillion, 768}},
                      {{kMillion, 768}, {1, 768}},
                      {{100, 8}, {kMillion, 8}}});
}

TEST(Planning, ManyTinyBatchesGetAllThreads) {
  expect_all_threads({{{kMillion, 1, 1}, {kMillion, 1, 1}},
                      {{kMillion, 3, 4}, {kMillion, 2, 4}},
                      {{70000, 8, 8}, {70000, 8, 8}},
                      {{kMillion, 2, 16}, {3, 16}}});
}

TEST(Planning, OneVeryLongRowGetsAllThreads) {
  expect_all_threads({{{1, 16 * kMiB}, {1, 16 * kMiB}},
                      {{1, 10 * kMillion}, {3, 10 * kMillion}},
                      {{8, kMiB}, {8, kMiB}}});
}

TEST(Planning, ATinyCallWakesNoThread) {
  for_each_plan({{{2, 3}, {2, 3}}}, [](const Problem& problem, const Machine& machine) {
    EXPECT_EQ(problem.forward(machine).summary().threads, 1);
    EXPECT_EQ(problem.backward(machine).summary().threads, 1);
  });
}

TEST(Planning, TheWorkspaceOfHugeShapesIsBounded) {
  const std::vector<Problem> shapes = {{{kMillion, 128}, {kMillion, 128}},
                                       {{5000 * kMillion, 2}, {3, 2}},
                                       {{1, 768}, {100 * kMillion, 768}},
                                       {{3000, 100000}, {3000, 100000}},
                                       {{1, 8000 * kMillion}, {1, 8000 * kMillion}},
                                       {{100, 10 * kMillion}, {100, 10 * kMillion}},
                                       {{1000 * kMillion, 3, 4}, {1000 * kMillion, 2, 4}},
                                       {{3000, 1, 40, 512}, {3000, 40, 512}}};
  for_each_plan(shapes, [](const Problem& problem, const Machine& machine) {
    const Plan one_gradient = ops::cdist_backward().plan(
        problem.backward(machine).inputs(), {{"p", problem.p}, {"needs_x2", false}}, {}, machine);
    for (const Plan& plan : {problem.forward(machine), problem.backward(machine), one_gradient}) {
      EXPECT_LE(plan.workspace_bytes(), workspace_bound(plan, problem.dtype))
          << plan.summary().kernel;
    }
  });
}

TEST(Planning, ThreadsAndCachesChangeNoBit) {
  for (Problem problem : parallel_problems()) {
    const Inputs inputs(problem);
    for (const double p : {1.0, 2.0}) {
      problem.p = p;
      for (const CpuTarget target : supported_cpu_targets()) {
        const Results expected = compute(problem, inputs, {.target = target});
        for (const Machine& machine : {Machine{target, 1, 1, 1},
                                       {target, 3, 8 * kKiB, 64 * kKiB},
                                       {target, 64, 128 * kKiB, 32 * kMiB}}) {
          EXPECT_TRUE(same_bits(compute(problem, inputs, machine), expected))
              << problem << " on " << describe(machine);
        }
      }
    }
  }
}

}  // namespace
}  // namespace lanefold::test
