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

}  // namespace
}  // namespace lanefold::test
