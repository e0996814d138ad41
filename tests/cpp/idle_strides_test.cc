// A stride that is never taken, of an empty tensor or an axis of length 1, may be anything.
#include <array>
#include <cmath>

#include "support.h"

namespace lanefold::test {
namespace {

TEST(IdleStrides, DoNotStopAPlanFromRunningInPlace) {
  std::array<float, 3> row = {1, 2, 3};
  const TensorSpec input(DType::kFloat32, {1, 3}, {-7, 1});
  ops::neg().plan({input}).run({row.data()}, {row.data()});
  EXPECT_EQ(row, (std::array<float, 3>{-1, -2, -3}));
}

// What went wrong in these was undefined behaviour, which only scripts/sanitize is sure to see.
TEST(IdleStrides, MayBeVast) {
  const std::array<float, 4> points = {0, 0, 3, 4};
  for (const int64_t vast : {INT64_MAX, INT64_MIN, int64_t{1} << 60}) {
    std::array<float, 2> distances{};
    const View out(distances.data(), {1, 2}, {vast, 1});
    ops::cdist().into({out},
                      {ConstView(&points[2], {1, 2}, {vast, 1}), ConstView(points.data(), {2, 2})});
    EXPECT_EQ(distances, (std::array<float, 2>{5, 0}));
    ops::cdist().into(
        {out}, {ConstView(points.data(), {1, 0}), ConstView(points.data(), {2, 0}, {vast, vast})});
    EXPECT_EQ(distances, (std::array<float, 2>{0, 0}));
  }
}

TEST(IdleStrides, AreNotAddedToNullData) {
  const ConstView no_features(static_cast<const float*>(nullptr), {3, 200, 0}, {800, 4, 1});
  const Neighbours nearest = knn(no_features, no_features, 1);
  EXPECT_EQ(std::ranges::count(nearest.dist.values<float>(), 0), 3 * 200);
  const Tensor soft = softmin(no_features, no_features);
  for (const float value : soft.values<float>()) EXPECT_FLOAT_EQ(value, -std::log(200.0F));
}

}  // namespace
}  // namespace lanefold::test
