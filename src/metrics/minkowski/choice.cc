#include "metrics/minkowski/choice.h"

#include <algorithm>
#include <cmath>

#include "core/message.h"

namespace lanefold::detail {
namespace {

NormMode mode_for(double p) {
  // The modes up to kWhole6 are numbered by their p.
  if (p <= static_cast<int>(NormMode::kWhole6) && p == std::floor(p)) {
    return static_cast<NormMode>(static_cast<int>(p));
  }
  if (std::isinf(p)) return NormMode::kMax;
  return p < 2 ? NormMode::kBelowTwo : NormMode::kAboveTwo;
}

Params as_params(double high, double low, double offset = 0) {
  return {Param{high}, Param{low}, Param{high + low}, Param{offset}};
}

}  // namespace

NormChoice::NormChoice(std::string_view op, double p, bool root, DType dtype)
    : is_double_(dtype == DType::kFloat64) {
  if (!(p >= 0)) fail<ValueError>(op, "p must be 0 or more, got ", p);
  mode_ = mode_for(p);
  root_ = root && mode_ != NormMode::kL0 && mode_ != NormMode::kL1 && mode_ != NormMode::kMax;
  // Past these limits nothing changes in the compute type, but p times an exponent would overflow.
  const double limit = is_double_ ? 1e300 : 1e30;
  p_ = std::clamp(p, 1 / limit, limit);
}

std::string_view NormChoice::name() const {
  static constexpr std::string_view kNames[] = {"l0",     "l1",     "l2",   "whole3", "whole4",
                                                "whole5", "whole6", "linf", "below2", "above2"};
  return kNames[static_cast<int>(mode_)];
}

double NormChoice::leading_digits(double value) const {
  const int digits = is_double_ ? 32 : 12;
  int exponent = 0;
  const double mantissa = std::frexp(value, &exponent);
  return std::ldexp(std::trunc(std::ldexp(mantissa, digits)), exponent - digits);
}

Params NormChoice::step_power() const {
  const double high = leading_digits(p_);
  const double smallest = is_double_ ? std::max(std::exp2(-1021 / p_), 0x1p-1074)
                                     : std::max(std::exp2(-125 / p_), 0x1p-149);
  return as_params(high, p_ - high, smallest);
}

Params NormChoice::finish_power() const {
  if (!root_) {
    const double high = leading_digits(p_ / 2);
    return as_params(high, (p_ / 2) - high);
  }
  const double high = leading_digits(1 / p_);
  return as_params(high, std::fma(-high, p_, 1) / p_);
}

Params NormChoice::term_power() const {
  const double high = leading_digits(p_ - 1);
  return as_params(high, p_ - (high + 1), root_ ? 0 : std::log2(p_));
}

}  // namespace lanefold::detail
