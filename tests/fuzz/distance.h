#pragma once

#include "reference.h"

namespace lanefold::fuzz {

/// The norm of one vector of differences, and its derivatives.
class Distance {
 public:
  Distance(const Meaning& meaning, const Type& type, std::vector<Real> differences);

  /// Whether the bounds cover this p.
  static bool is_bounded(double p);

  Real value() const { return value_; }
  Allowed allowed() const;

  bool has_finite_differences() const { return std::isfinite(largest_); }
  Real slope(size_t feature) const;
  /// Of a gradient, relative to the sum of its terms' magnitudes.
  Real slope_tolerance() const;

 private:
  bool is_power() const { return p_ != 0 && p_ != kInf; }

  Real p_;
  bool root_;
  Type type_;
  std::vector<Real> differences_;
  Real largest_ = 0;
  Real value_ = 0;
};

}  // namespace lanefold::fuzz
