// The fold over pairs on real threads, which the thread sanitizer watches.
#include <cmath>

#include "support.h"

namespace lanefold::test {
namespace {

TEST(KernelMatmul, HasTheSameBitsOnAnyNumberOfThreads) {
  for (const Problem& problem :
       {Problem{{300, 3}, {500, 3}}, Problem{{2, 3}, {20000, 3}}, Problem{{40, 170}, {60, 170}}}) {
    const Inputs in(problem);
    const Tensor wanted = kernel_matmul(in.x1, in.x2, in.x2, {.lengthscale = 5});
    for (const int threads : {1, 3}) {
      const Plan plan = ops::kernel_matmul().plan(
          {in.x1.spec, in.x2.spec, in.x2.spec}, {{"lengthscale", 5.0}}, {}, with_threads(threads));
      const Tensor got(DType::kFloat32, wanted.spec.shape);
      std::vector<std::byte> workspace(plan.workspace_bytes());
      plan.run({in.x1.data, in.x2.data, in.x2.data, nullptr}, {got.data}, workspace);
      EXPECT_TRUE(std::ranges::equal(got.values<float>(), wanted.values<float>())) << problem;
    }
  }
}

TEST(KernelMatmul, SkipsAlikeOnAnyNumberOfThreads) {
  const Inputs in({{1500, 3}, {2500, 3}});
  for (const SumMethod method : {SumMethod::kTree, SumMethod::kGrid}) {
    const auto on = [&](int threads) {
      const Plan plan = ops::kernel_matmul().plan(
          {in.x1.spec, in.x2.spec, in.x2.spec},
          {{"lengthscale", 0.25}, {"method", static_cast<int64_t>(method)}}, {},
          with_threads(threads));
      EXPECT_EQ(plan.summary().threads, threads);
      const Tensor sums(DType::kFloat32, in.x1.spec.shape);
      std::vector<std::byte> workspace(plan.workspace_bytes());
      plan.run({in.x1.data, in.x2.data, in.x2.data}, {sums.data}, workspace);
      return std::vector(sums.values<float>().begin(), sums.values<float>().end());
    };
    EXPECT_EQ(on(1), on(3)) << static_cast<int>(method);
  }
}

TEST(KernelMatmul, TakesOneVectorAndALengthscaleForEachFeature) {
  const double points[] = {0, 0, 6, 2};
  const double values[] = {1, 10};
  double scales[] = {2, 0.5};
  const auto call = [&] {
    return kernel_matmul(ConstView(points, {2, 2}), ConstView(points, {2, 2}),
                         ConstView(values, {2}),
                         {.kernel = KernelFunction::kExponential,
                          .lengthscales = ConstView(scales, {2}),
                          .exclude_self = true});
  };
  const Tensor sums = call();
  ASSERT_EQ(sums.spec.shape, Dims{2});
  EXPECT_NEAR(sums.values<double>()[0], 10 * std::exp(-5.0), 1e-14);
  EXPECT_NEAR(sums.values<double>()[1], std::exp(-5.0), 1e-15);
  scales[1] = -1;
  EXPECT_EQ(message_of<ValueError>(call),
            "kernel_matmul: lengthscale must be finite and above 0, got -1");
}

// Two points 1 apart, and then one that is alone in its cloud.
class SumsOverClouds : public testing::Test {
 protected:
  static constexpr double kPoints[] = {0, 1, 0};
  static constexpr double kValues[] = {1, 10, 100};
  static constexpr int64_t kEnds[] = {0, 2, 3};
  const ConstView x{kPoints, {3, 1}};
  const ConstView values{kValues, {3}};
  const ConstView ends{kEnds, {3}};
};

TEST_F(SumsOverClouds, EveryMethodKeepsCloudsApart) {
  using enum SumMethod;
  for (const SumMethod method : {kAuto, kBrute, kTree, kGrid}) {
    const Tensor sums = kernel_matmul(x, x, values, {.method = method, .offsets = {ends, ends}});
    EXPECT_NEAR(sums.values<double>()[0], 1 + (10 * std::exp(-0.5)), 1e-12);
    EXPECT_NEAR(sums.values<double>()[2], 100, 1e-11);
    if (method == kGrid) continue;
    const Tensor soft = softmin(x, x, {.method = method, .offsets = {ends, ends}});
    EXPECT_NEAR(soft.values<double>()[0], -std::log1p(std::exp(-1.0)), 1e-14);
    EXPECT_NEAR(soft.values<double>()[2], 0, 1e-14);
  }
}

TEST_F(SumsOverClouds, PaddingGetsNoGradient) {
  const ConstView two(&kEnds[1], {});
  const SoftminGradients found =
      softmin_backward(values, x, x, {.exclude_self = true, .lengths = {two, two}});
  EXPECT_TRUE(std::ranges::equal(found.x1.value().values<double>(), std::array{-1.0, 10.0, 0.0}));
  EXPECT_TRUE(std::ranges::equal(found.x2.value().values<double>(), std::array{-10.0, 1.0, 0.0}));
}

TEST_F(SumsOverClouds, RefusalsSayWhy) {
  EXPECT_EQ(message_of<ValueError>([&] { softmin(x, x, {.p = 3, .method = SumMethod::kTree}); }),
            "softmin: the method tree cannot serve this call: it needs a p-norm with p of 1 or 2; "
            "use auto or brute");
  const ConstView too_few(kEnds, {2});
  EXPECT_EQ(
      message_of<ValueError>([&] { kernel_matmul(x, x, values, {.offsets = {too_few, too_few}}); }),
      "kernel_matmul: offsets1[1] must be the 3 rows of x1, got 2");
}

TEST_F(SumsOverClouds, PointersMayStopOnlyBeforeAbsentInputs) {
  const Plan plan = ops::softmin().plan({x.spec, x.spec, values.spec});
  const Tensor out(DType::kFloat64, {3});
  std::vector<std::byte> workspace(plan.workspace_bytes());
  plan.run({x.data, x.data, values.data}, {out.data}, workspace);
  EXPECT_TRUE(same_bits(out, softmin(x, x, {.bias = values})));
  EXPECT_EQ(message_of<ValueError>([&] { plan.run({x.data, x.data}, {out.data}, workspace); }),
            "softmin: expected 7 input pointers, got 2");
}

}  // namespace
}  // namespace lanefold::test
