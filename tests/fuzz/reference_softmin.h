// One row of softmin. Its bound holds for the computed distances, so each comes as a range.
#pragma once

#include "gradient_sums.h"

namespace lanefold::fuzz {

class SoftminRow {
 public:
  SoftminRow(const Meaning& meaning, const Type& type, const std::vector<Distance>& distances,
             std::span<const Real> biases);

  Allowed result() const;
  /// The gradient with respect to a column's distance, for the row's incoming gradient.
  Weight incoming(size_t column, Real grad) const;

 private:
  Real softmin(const std::vector<Real>& costs) const;

  Type type_;
  Real temperature_;
  /// The least and the most that each cost, and then the result, can be.
  std::vector<Real> low_;
  std::vector<Real> high_;
  std::vector<bool> masked_;
  Real least_ = kInf;
  Real most_ = kInf;
  bool has_nan_ = false;
  bool promised_ = true;
};

}  // namespace lanefold::fuzz
