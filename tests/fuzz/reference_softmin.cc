#include "reference_softmin.h"

namespace lanefold::fuzz {

SoftminRow::SoftminRow(const Meaning& meaning, const Type& type,
                       const std::vector<Distance>& distances, std::span<const Real> biases)
    : type_(type.computed()),
      temperature_(type.bits == 64 ? meaning.temperature
                                   : std::clamp(meaning.temperature, 0x1p-252, 0x1p252)),
      low_(distances.size(), kInf),
      high_(distances.size(), kInf),
      masked_(distances.size()) {
  for (size_t j = 0; j < distances.size(); ++j) {
    const Real bias = biases[j];
    masked_[j] = bias == -kInf;
    if (masked_[j]) continue;
    const Allowed distance = distances[j].allowed();
    has_nan_ |= std::isnan(bias) || std::isnan(distance.low);
    promised_ &= bias != kInf && distance.promised && type_.rounded(distance.low) != -kInf;
    const auto cost = [&](Real bound, Real direction) {
      const Real computed = type_.rounded(bound);
      if (std::isinf(computed)) return computed;
      return computed - bias +
             (direction * type_.tolerance() * (std::abs(computed) + std::abs(bias)));
    };
    low_[j] = cost(distance.low, -1);
    high_[j] = cost(distance.high, 1);
  }
  if (has_nan_ || !promised_) return;
  least_ = softmin(low_);
  most_ = softmin(high_);
}

Real SoftminRow::softmin(const std::vector<Real>& costs) const {
  const Real least = costs.empty() ? kInf : std::ranges::min(costs);
  if (least == kInf) return kInf;
  Real sum = 0;
  for (const Real cost : costs) sum += std::exp((least - cost) / temperature_);
  return least - (temperature_ * std::log(sum));
}

Allowed SoftminRow::result() const {
  if (!promised_) return Allowed::anything();
  if (has_nan_) return Allowed::exactly(kNaN);
  const Real slack = type_.tolerance() * temperature_;
  return {Allowed::near(least_, slack, type_).low, Allowed::near(most_, slack, type_).high};
}

Weight SoftminRow::incoming(size_t column, Real grad) const {
  if (grad == 0) return {0};
  if (!promised_ || has_nan_) return {kNaN};
  // A row whose distances all overflow still shares out its gradient, by distances in other units.
  if (most_ == kInf && !masked_[column])
    return {grad / 2, (std::abs(grad) * (0.5L + type_.tolerance())) + type_.spacing(0), true};
  if (low_[column] == kInf) return {0};
  const Real least = high_[column] == kInf ? 0 : std::exp((least_ - high_[column]) / temperature_);
  const Real most = std::min(1.0L, std::exp((most_ - low_[column]) / temperature_));
  // The share, and its product with `grad`, are each held in the compute type.
  const Real slack = ((most - least) / 2) + (most * type_.tolerance()) + (2 * type_.least_normal());
  return {grad * (least + most) / 2, (std::abs(grad) * slack) + type_.spacing(0)};
}

}  // namespace lanefold::fuzz
