// A quadratic form as a sum of squares, of which some may be subtracted.
#pragma once

#include <span>
#include <vector>

namespace lanefold::detail {

/// d'Ad is the sum over k of signs[k] * (rows[k] . d)^2. Rows past the rank are 0.
struct SignedSquares {
  std::vector<double> rows;
  std::vector<double> signs;
  /// For each feature, about the root of its diagonal entry.
  std::vector<double> units;
};

/// For a finite square matrix, which need be neither symmetric, regular nor definite.
SignedSquares signed_squares(std::span<const double> matrix, int64_t side);

}  // namespace lanefold::detail
