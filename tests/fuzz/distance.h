#pragma once

#include "reference.h"

namespace lanefold::fuzz {

/// The norm of one vector of differences, and its derivatives.
class Distance {
 public:
  Distance(const Meaning& meaning, const Type& type, std::vector<Real> differences);

  /// Of another metric, whose slopes are known only if they are all 0.
  Distance(const Allowed& allowed, const Type& type, bool is_flat)
      : p_(0),
        root_(false),
        type_(type),
        largest_(is_flat ? 0 : kNaN),
        value_(allowed.low),
        given_(allowed) {}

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
  std::optional<Allowed> given_;
};

}  // namespace lanefold::fuzz
