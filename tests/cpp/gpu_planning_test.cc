// Planning for a card is plain host code: it needs the card's figures, and no CUDA.
#include <random>

// The kernels' own division is tested here, and it needs these names first.
#include "../emulator/thread.h"
#include "backend/cuda/backend.h"
#include "lanefold/detail/cuda/memory.h"
#include "support.h"

namespace lanefold::detail {
namespace {

using cuda::kThreads;
using test::Problem;

constexpr int64_t kMillion = 1000000;
constexpr int64_t kHuge = int64_t{1} << 40;
constexpr int64_t kSpareBytes = int64_t{256} << 20;
constexpr Gpu kH100{132, 228 << 10, 50 << 20};
constexpr Gpu kA100{108, 164 << 10, 40 << 20};

int never_launched(int64_t /*blocks*/, const void* /*args*/, cuda::Gate /*gate*/, void* /*stream*/,
                   const void* /*context*/) {
  return 1;
}
constexpr cuda::Kernel kKernel{never_launched, 36 << 10};
constexpr cuda::MetricKernels kLight{kKernel, kKernel, kKernel, kKernel, true, 2};
constexpr cuda::MetricKernels kHeavy{kKernel, kKernel, kKernel, {}, true, 60};
constexpr cuda::GradientKernels kGradient{kKernel, kKernel, kKernel};

struct Sized {
  Sized(const Planned& plan, int64_t bytes)
      : launches(plan->summary().launches),
        workspace_bytes(plan->workspace_bytes()),
        tensor_bytes(bytes) {}

  std::vector<LaunchSummary> launches;
  int64_t workspace_bytes;
  /// Of the inputs and outputs, in the compute type.
  int64_t tensor_bytes;
};

cuda::CudaBackend card(const Gpu& gpu) { return {"test", Device::cuda(), {.gpu = gpu}}; }

int64_t tile_named(const Planned& plan, std::string_view name) {
  const PlanSummary summary = plan->summary();
  return std::ranges::find(summary.tiles, name, &std::pair<std::string, int64_t>::first)->second;
}

struct Pairs {
  explicit Pairs(const Problem& problem)
      : x1(problem.dtype, problem.x1),
        x2(problem.dtype, problem.x2),
        pairs(problem.dtype, problem.pairs()) {}

  int64_t bytes() const {
    return (x1.count() + x2.count() + pairs.count()) * size_of(compute_dtype(x1.dtype));
  }
  Sized forward(const cuda::MetricKernels& kernels, const Gpu& gpu) const {
    const FoldVariant fold{nullptr, &kernels};
    return {card(gpu).distances({.name = "", .fold = &fold}, make_geometry({&x1, &x2, &pairs}),
                                x1.dtype),
            bytes()};
  }
  std::vector<Sized> all(const Gpu& gpu) const {
    std::vector<Sized> plans = {forward(kLight, gpu), forward(kHeavy, gpu)};
    const SlopeVariant slope{nullptr, &kGradient, [](bool /*root*/) { return true; }};
    for (const PairOperand side : {kRowGradient, kColumnGradient}) {
      PairSpecs specs{&x1, &x2, &pairs, &pairs};
      specs[side] = side == kRowGradient ? &x1 : &x2;
      plans.emplace_back(card(gpu).gradients({.name = "", .slope = &slope}, specs, false), bytes());
    }
    return plans;
  }

  TensorSpec x1, x2, pairs;
};

void expect_legal(const Sized& plan) {
  for (const LaunchSummary& launch : plan.launches) {
    EXPECT_GE(launch.grid, 1) << launch.name;
    EXPECT_LE(launch.grid, INT32_MAX) << launch.name;
  }
  EXPECT_GE(plan.workspace_bytes, 0);
  EXPECT_LE(plan.workspace_bytes, plan.tensor_bytes + kSpareBytes);
}

// `shape` has two axes.
Sized plan_sum(const Dims& shape, int axis, const Gpu& gpu) {
  static constexpr cuda::ReduceKernels kKernels{kKernel, kKernel, 2};
  const TensorSpec input(DType::kFloat32, shape);
  const TensorSpec output(DType::kFloat32, {axis == 0 ? 1 : shape[0], axis == 1 ? 1 : shape[1]});
  const Planned plan =
      card(gpu).reduce({{1, 2}, nullptr, &kKernels},
                       make_geometry(shape, 1U << axis, {&input, 1}, output), {}, nullptr);
  // Longer plain sums would break the bound on the error.
  const int64_t threads = tile_named(plan, "chunks") * tile_named(plan, "threads_per_output");
  EXPECT_LE(ceil_div(shape[axis], threads), cuda::kReduceRun * cuda::kReduceRun);
  EXPECT_EQ(plan->summary().launches.size() > 1, tile_named(plan, "chunks") > 1);
  return {plan, 4 * (input.count() + output.count())};
}

class GpuPlanning : public testing::TestWithParam<Gpu> {};
INSTANTIATE_TEST_SUITE_P(Cards, GpuPlanning, testing::Values(kH100, kA100),
                         [](const auto& card) { return card.index == 0 ? "H100" : "A100"; });

TEST_P(GpuPlanning, PairwiseGridsAndScratchAreLegalAtAnySize) {
  const int64_t sizes[] = {1, 3, 5, 65, 129, 4096, 70000, kMillion, int64_t{1} << 33, kHuge};
  for (const int64_t batch : {int64_t{1}, int64_t{70000}, int64_t{1} << 33}) {
    for (const int64_t rows : sizes) {
      for (const int64_t columns : sizes) {
        for (const int64_t m : sizes) {
          const double largest = static_cast<double>(batch) *
                                 static_cast<double>(std::max(rows, columns)) *
                                 static_cast<double>(std::max(std::min(rows, columns), m));
          if (largest > 0x1p50) continue;
          for (const DType dtype : {DType::kFloat16, DType::kFloat64}) {
            const Problem problem{
                .x1 = {batch, rows, m}, .x2 = {batch, columns, m}, .dtype = dtype};
            for (const Sized& plan : Pairs(problem).all(GetParam())) expect_legal(plan);
            ASSERT_FALSE(HasFailure()) << problem;
          }
        }
      }
    }
  }
}

TEST_P(GpuPlanning, LargePairwiseCallsGiveEveryMultiprocessorABlock) {
  const Problem problems[] = {
      {{2048, 128}, {2048, 128}},     {{768, 256}, {1024, 256}},
      {{1, 768}, {100000, 768}},      {{100000, 768}, {1, 768}},
      {{100, 8}, {kMillion, 8}},      {{16, 144}, {262144, 144}},
      {{1, 1 << 24}, {1, 1 << 24}},   {{8, 1 << 20}, {8, 1 << 20}},
      {{70000, 3, 4}, {70000, 2, 4}}, {{kMillion, 1, 16}, {kMillion, 1, 16}},
      {{16, 4608, 3}, {16, 4608, 3}}, {{1600, 30, 1000}, {1600, 5, 1000}},
      {{10000, 2, 256}, {64, 256}}};
  for (const Problem& problem : problems) {
    for (const Sized& plan : Pairs(problem).all(GetParam()))
      EXPECT_GE(plan.launches[0].grid, GetParam().multiprocessors)
          << problem << plan.launches[0].name;
  }
}

TEST_P(GpuPlanning, TheLayoutFollowsTheShape) {
  const auto name = [](const Problem& problem) {
    return Pairs(problem).forward(kLight, GetParam()).launches[0].name;
  };
  EXPECT_EQ(name({{4096, 3}, {4096, 3}}), "few_features");
  EXPECT_EQ(name({{4096, 128}, {4096, 128}}), "tile");
  EXPECT_EQ(name({{1, 768}, {100000, 768}}), "thin");
  EXPECT_EQ(name({{1, 1 << 24}, {1, 1 << 24}}), "thin_fold");
}

TEST_P(GpuPlanning, ReductionsAreLegalAndLargeOnesFillTheCard) {
  const int64_t sizes[] = {1, 3, 33, 1000, 4096, 70000, kMillion, 1 << 26, int64_t{1} << 33, kHuge};
  for (const int64_t rows : sizes) {
    for (const int64_t columns : sizes) {
      if (rows > (int64_t{1} << 50) / columns) continue;
      for (const int axis : {0, 1}) {
        const Sized plan = plan_sum({rows, columns}, axis, GetParam());
        expect_legal(plan);
        EXPECT_TRUE(rows * columns < 1 << 22 ||
                    plan.launches[0].grid >= GetParam().multiprocessors);
        ASSERT_FALSE(HasFailure()) << rows << " by " << columns << ", axis " << axis;
      }
    }
  }
}

TEST(GpuMapPlanning, TheGridCoversTheElementsOrIsTheLargestThereIs) {
  static constexpr cuda::MapKernels kKernels{kKernel, kKernel, 4};
  constexpr ElementType kFloat{DType::kFloat32, DType::kFloat32};
  for (const int64_t count : {int64_t{1}, kMillion, int64_t{1} << 33, int64_t{1} << 50}) {
    for (const int64_t stride : {4, 8}) {
      const Planned plan = card(kH100).map({{1, 2, {kFloat, kFloat}}, nullptr, &kKernels},
                                           {TensorSpec(DType::kFloat32, {count}, {stride / 4}),
                                            TensorSpec(DType::kFloat32, {count})},
                                           {});
      const LaunchSummary launch = plan->summary().launches.at(0);
      EXPECT_TRUE(count == 1 || (launch.name == "dense_map") == (stride == 4));
      EXPECT_EQ(launch.grid, std::min<int64_t>(ceil_div(count, int64_t{4} * kThreads), INT32_MAX));
    }
  }
}

TEST(Divisor, IsExactBelowTwoToThe63) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): tests are seeded.
  const auto of_any_size = [&] { return static_cast<int64_t>(random() >> (1 + (random() % 63))); };
  std::vector<int64_t> divisors = {INT64_MAX};
  for (int64_t small = 1; small < 300; ++small) divisors.push_back(small);
  for (int bit = 2; bit < 63; ++bit) {
    for (const int step : {-1, 0, 1}) divisors.push_back((int64_t{1} << bit) + step);
  }
  for (int i = 0; i < 1000; ++i) divisors.push_back(std::max<int64_t>(of_any_size(), 1));
  for (const int64_t divisor : divisors) {
    const int64_t last = INT64_MAX / divisor * divisor;
    for (const int64_t number : {int64_t{0}, divisor - 1, divisor, last - 1, last, INT64_MAX,
                                 of_any_size(), of_any_size()}) {
      int64_t quotient = number;
      ASSERT_EQ(cuda::take_digit(quotient, cuda::divisor_of(divisor)), number % divisor)
          << number << " / " << divisor;
      ASSERT_EQ(quotient, number / divisor) << number << " / " << divisor;
    }
  }
}

}  // namespace
}  // namespace lanefold::detail
