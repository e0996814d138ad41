// What a metric promises a search: its rows as points in a space with a simple norm.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "lanefold/detail/core/dtype.h"

namespace lanefold::detail {

/// The relative error that the metrics promise.
inline double promised_error(DType dtype) { return dtype == DType::kFloat64 ? 1e-13 : 1e-5; }

/// Let N be the exact norm between two rows' points, and D the distance that the metric's kernel
/// gives them. Wherever D is far from overflow and underflow,
///
///   low * (N - slack) <= length_at(D) <= high * (N + slack).
///
/// A row whose point is not finite is at no finite distance from a row whose point is. If its slack
/// is finite that holds for any other row too, and a NaN in its point makes every distance NaN.
struct Embedding {
  /// For kInner, D is minus the product of the points, within `slack` times their lengths.
  enum class Norm : uint8_t { kSum, kSquares, kLargest, kInner };

  Norm norm = Norm::kSquares;
  double low = 1;
  double high = 1;
  double slack = 0;
  /// From a distance to the norm that it stands for. It never falls as the distance grows.
  std::function<double(double distance)> length_at = std::identity{};

  /// Writes a row's point, and returns what this row adds to the slack, beyond one rounding of each
  /// coordinate. If it is null, rows are their own points.
  std::function<double(const double* row, double* point)> place = nullptr;
  int64_t dimensions = 0;
  /// The multiply-adds of one `place`, where they are many more than the dimensions.
  int64_t place_terms = 0;
  /// The least factor by which `place` stretches a feature. The kernel's differences may overflow
  /// before they are scaled.
  double least_scale = 1;
  /// Whether `place` only multiplies each feature by a factor of its own.
  bool scales = false;
  /// Whether `place` only divides the row by its length.
  bool normalises = false;
  /// For axes that wrap around, where points lie within half a period of 0. Infinity leaves one
  /// open. A pair that is near across the ends has four roundings of the period as further slack.
  std::vector<double> periods = {};

  /// Set where the kernel adds the norm's own terms, so that a search that adds them in the same
  /// order has its bits. Then `place`, if there is one, rounds nothing in the compute type.
  /// Only sampling meets kGivesHalf, which is half of the sum and at most 2.
  enum class Kernel : uint8_t { kOther, kGivesSum, kGivesRoot, kGivesHalf } kernel = Kernel::kOther;

  bool is_euclidean() const {
    return norm == Norm::kSquares && periods.empty() && high < 1.01 * low;
  }
};

}  // namespace lanefold::detail
