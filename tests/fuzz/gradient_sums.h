#pragma once

#include "distance.h"

namespace lanefold::fuzz {

/// A factor that is known only to within `slack`. NaN stands for one that may be anything.
struct Weight {
  Real value;
  Real slack = 0;
  /// Whether every sum that it enters is computed scaled down.
  bool is_rescaled = false;
};

/// The terms of one gradient so far, and the error that they may bring.
class GradientSums {
 public:
  explicit GradientSums(const Array& input) : type_(input.type), sums_(input.values.size()) {}

  void add(int64_t place, Weight weight, Real slope, Real tolerance) {
    if (slope == 0 || (weight.value == 0 && weight.slack == 0)) return;
    Sum& sum = sums_[place];
    ++sum.terms;
    sum.is_rescaled |= weight.is_rescaled;
    sum.value += weight.value * slope;
    sum.slack += (std::abs(weight.value * slope) * tolerance) + (weight.slack * std::abs(slope));
  }
  void give_up(int64_t place) { sums_[place].slack = kNaN; }
  void demand_nan(int64_t place) { sums_[place].is_nan = true; }

  std::vector<Allowed> allowed() const {
    std::vector<Allowed> results;
    results.reserve(sums_.size());
    for (Sum sum : sums_) {
      if (sum.is_rescaled) sum.slack += sum.terms * 0x1p40L * type_.computed().least_normal();
      if (sum.is_nan)
        results.push_back(Allowed::exactly(kNaN));
      else if (sum.slack <= type_.computed().largest())
        results.push_back(Allowed::near(sum.value, sum.slack, type_));
      else
        results.push_back(Allowed::anything());
    }
    return results;
  }

 private:
  struct Sum {
    Real value = 0;
    Real slack = 0;
    int64_t terms = 0;
    bool is_rescaled = false;
    bool is_nan = false;
  };

  Type type_;
  std::vector<Sum> sums_;
};

}  // namespace lanefold::fuzz
