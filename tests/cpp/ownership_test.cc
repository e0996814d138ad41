// A plan keeps the kernels that it runs, so it may outlive their operator.
#include "lanefold/detail/ops/make_operator.h"
#include "operator/metric_family.h"
#include "operators/operators.h"
#include "support.h"

namespace lanefold::detail {
namespace {

// A kernel as one made at run time would be: shared code, and a context that holds the formula.
struct Scaling {
  float factor;
  cpu::MapKernel kernel{{run, this}, 1, 1, 2, 1, {4, 4}};

  static void run(const cpu::MapArgs& args, const Param* /*params*/, cpu::Flagged& /*flagged*/,
                  cpu::Context context) {
    for (int64_t i = 0; i < args.length; ++i) {
      reinterpret_cast<float*>(args.data[1])[i] = reinterpret_cast<const float*>(args.data[0])[i] *
                                                  static_cast<const Scaling*>(context)->factor;
    }
  }
};

TEST(Plans, KeepTheContextsOfTheirLoops) {
  constexpr ElementType kFloat{DType::kFloat32, DType::kFloat32};
  std::weak_ptr<const void> context;
  std::optional<Plan> plan;
  {
    const auto scaling = std::make_shared<Scaling>();
    scaling->factor = 3;
    context = scaling;
    const MapVariant variant{
        {1, 2, {kFloat, kFloat}, scaling},
        [kernel = &scaling->kernel](CpuTarget) -> const cpu::MapKernel& { return *kernel; },
        nullptr};
    plan =
        make_operator({.name = "triple", .inputs = {"x"}, .input_count = 1}, std::vector{variant})
            .plan({TensorSpec(DType::kFloat32, {2})});
  }
  ASSERT_FALSE(context.expired());
  std::array<float, 2> values = {1, 2};
  plan->run({values.data()}, {values.data()});
  EXPECT_EQ(values, (std::array<float, 2>{3, 6}));
  plan.reset();
  EXPECT_TRUE(context.expired());
}

TEST(Plans, KeepTheirMetric) {
  const Operator& inner = test::user::inner();
  const int64_t before = inner.schema().metric.use_count();
  const TensorSpec points(DType::kFloat32, {2, 2});
  const Plan plan = ops::pdist().plan({points}, {{"metric", inner}});
  EXPECT_EQ(inner.schema().metric.use_count(), before + 1);
}

}  // namespace
}  // namespace lanefold::detail
