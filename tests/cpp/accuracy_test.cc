// The values that the C++ calls give.
#include "oracle.h"

namespace lanefold::test {
namespace {

class EachNorm : public testing::TestWithParam<double> {
 protected:
  static std::vector<Problem> problems() {
    std::vector<Problem> all;
    for (const DType dtype : kEveryFloat) {
      for (const bool root : {true, false}) {
        all.push_back({{11, 19}, {37, 19}, GetParam(), root, dtype});
        all.push_back({{70, 3}, {5, 3}, GetParam(), root, dtype});
        all.push_back({{21, 2, 5}, {21, 1, 5}, GetParam(), root, dtype});
        all.push_back({{1, 1301}, {2, 1301}, GetParam(), root, dtype});
      }
    }
    return all;
  }
};

TEST_P(EachNorm, PlansMatchTheOracleOnEveryTarget) {
  for (const Problem& problem : problems()) {
    const Inputs inputs(problem);
    const Oracle oracle(problem, inputs);
    for (const CpuTarget target : supported_cpu_targets()) {
      EXPECT_TRUE(oracle.accepts(compute(problem, inputs, {.target = target})))
          << problem << " on " << name_of(target);
    }
  }
}

TEST_P(EachNorm, OneLineCallsMatchTheOracle) {
  for (const Problem& problem : problems()) {
    const Inputs inputs(problem);
    const Oracle oracle(problem, inputs);
    Results results(problem);
    results.dist = cdist(inputs.x1, inputs.x2, {.p = problem.p, .root = problem.root});
    for (const OptionalInput& dist : {OptionalInput(), OptionalInput(results.dist)}) {
      const PairGradients gradients = cdist_backward(
          inputs.grad, inputs.x1, inputs.x2, {.p = problem.p, .root = problem.root, .dist = dist});
      if (!gradients.x1 || !gradients.x2) FAIL() << "a gradient is missing";
      results.grad_x1 = *gradients.x1;
      results.grad_x2 = *gradients.x2;
      EXPECT_TRUE(oracle.accepts(results)) << problem << (dist ? ", given dist" : "");
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Accuracy, EachNorm, testing::ValuesIn(kEveryNorm));

TEST(Accuracy, TheOracleNoticesOneWrongElement) {
  const Problem problem{{4, 3}, {5, 3}};
  const Inputs inputs(problem);
  for (const auto member : {&Results::dist, &Results::grad_x1, &Results::grad_x2}) {
    const Results results = compute(problem, inputs, {});
    (results.*member).values<float>().back() += 1e-3F;
    EXPECT_FALSE(Oracle(problem, inputs).accepts(results));
  }
}

TEST(OneLineCalls, CountStridesInElements) {
  const double by_column[] = {3, 5, 4, 12};
  const double zero = 0;
  const Tensor dist = cdist({by_column + 1, {2, 2}, {-1, 2}}, {&zero, {1, 2}, {0, 0}});
  ASSERT_EQ(dist.spec.shape, (Dims{2, 1}));
  EXPECT_EQ(widened(dist), (std::vector<long double>{13, 5}));
}

TEST(OneLineCalls, LeaveOutTheGradientThatIsNotNeeded) {
  const Problem problem{{4, 3}, {5, 3}};
  const Inputs inputs(problem);
  const Results both = compute(problem, inputs, this_machine());
  const PairGradients first =
      cdist_backward(inputs.grad, inputs.x1, inputs.x2, {.needs_x2 = false});
  const PairGradients second =
      cdist_backward(inputs.grad, inputs.x1, inputs.x2, {.needs_x1 = false});
  if (!first.x1 || first.x2 || second.x1 || !second.x2) FAIL() << "the wrong gradients came back";
  EXPECT_TRUE(same_bits(*first.x1, both.grad_x1));
  EXPECT_TRUE(same_bits(*second.x2, both.grad_x2));
}

// The product of the weight and one factor is still subnormal, though the whole term is not.
TEST(Accuracy, ASubnormalWeightLosesNoDigitsWithoutTheRoot) {
  const double grad = 0x1p-1074;
  const double point = 67108864.3;
  const double origin = 0;
  const PairGradients gradients =
      cdist_backward(ConstView(&grad, {1, 1}), ConstView(&point, {1, 1}),
                     ConstView(&origin, {1, 1}), {.p = 3, .root = false});
  EXPECT_NEAR(gradients.x1->values<double>()[0] / (3 * point * point * grad), 1, 3e-13);
}

}  // namespace
}  // namespace lanefold::test
