// Plain loops in long double, and the results that the documented bounds allow around them.
#pragma once

#include <cmath>
#include <span>

#include "clouds.h"
#include "rules.h"

namespace lanefold::fuzz {

/// A value from `low` to `high`, once both are rounded to the output's type. NaN asks for NaN.
struct Allowed {
  Real low;
  Real high;
  /// False where the documentation promises nothing.
  bool promised = true;
  bool checks_sign = false;

  static Allowed anything() { return {-kInf, kInf, false}; }
  static Allowed exactly(Real value) { return {value, value}; }
  /// The bounds leave out results below the normal range of the type that computes them.
  static Allowed near(Real value, Real slack, const Type& type) {
    if (!std::isfinite(value)) return exactly(value);
    const Real least = type.computed().least_normal();
    if (slack != 0 && std::abs(value) < least) slack += least;
    return {value - slack, value + slack};
  }

  bool admits(Real value, const Type& type) const {
    if (!promised) return true;
    if (std::isnan(low)) return std::isnan(value);
    if (checks_sign && std::signbit(value) != std::signbit(low)) return false;
    return type.rounded(low) <= value && value <= type.rounded(high);
  }
};
/// For each output, for each of its values.
using Expectation = std::vector<std::vector<Allowed>>;

/// Of the operators that are not pairwise.
Expectation expect_of_arrays(const Meaning& meaning, const Arrays& inputs);

/// Rounding may order near neighbours either way, so `knn` needs to see the outputs.
Expectation expect_of_pairs(const Meaning& meaning, const Arrays& inputs, const Arrays& outputs);

/// None but for softmin.
Clouds clouds_of(const Meaning& meaning, const Arrays& inputs);

/// What to pass to cdist_backward as `dist`.
std::vector<Real> exact_distances(const Meaning& meaning, const Array& x1, const Array& x2);

}  // namespace lanefold::fuzz
