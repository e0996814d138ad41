#include "distance.h"

namespace lanefold::fuzz {

Distance::Distance(const Meaning& meaning, const Type& type, std::vector<Real> differences)
    : p_(meaning.p),
      root_(meaning.root),
      type_(type.computed()),
      differences_(std::move(differences)) {
  for (Real& difference : differences_) {
    const Real rounded = type_.rounded(difference);
    if (p_ == kInf || std::isinf(rounded)) difference = rounded;
    if (std::isnan(difference) || std::abs(difference) > largest_) largest_ = std::abs(difference);
  }
  value_ = largest_;
  if (p_ == 0 && !std::isnan(largest_))
    value_ = std::ranges::count_if(differences_, [](Real difference) { return difference != 0; });
  if (!is_power() || largest_ == 0 || !has_finite_differences()) return;
  Real sum = 0;
  for (const Real difference : differences_) sum += std::pow(std::abs(difference) / largest_, p_);
  value_ = root_ ? largest_ * std::pow(sum, 1 / p_) : std::pow(largest_, p_) * sum;
}

bool Distance::is_bounded(double p) { return p == 0 || std::isinf(p) || (p >= 0.001 && p <= 1000); }

Allowed Distance::allowed() const {
  if (given_) return *given_;
  if (!is_power() || largest_ == 0 || !has_finite_differences()) return Allowed::exactly(value_);
  if (!is_bounded(static_cast<double>(p_))) return {0, kInf};
  const Real factor = std::max(root_ ? 1 : p_, 1 / p_);
  return Allowed::near(value_, value_ * (factor * type_.tolerance()), type_);
}

Real Distance::slope(size_t feature) const {
  if (given_) return 0;
  const Real difference = differences_[feature];
  const Real size = std::abs(difference);
  if (p_ == 0 || size == 0 || (p_ == kInf && size != largest_)) return 0;
  if (p_ == kInf) return std::copysign(1.0L, difference);
  const Real slope = root_ ? std::pow(size / value_, p_ - 1) : p_ * std::pow(size, p_ - 1);
  // Only a slope that is 0 by the rules hides an infinite weight, not one that underflows here.
  return std::copysign(std::max(slope, 0x1p-9000L), difference);
}

Real Distance::slope_tolerance() const {
  return type_.tolerance() * (is_power() ? std::max(p_, 1 / p_) : 1);
}

}  // namespace lanefold::fuzz
