// From a value of p to the norm that serves it, and that norm's run-time parameters.
#pragma once

#include <array>
#include <string_view>

#include "metrics/minkowski/norms.h"

namespace lanefold::detail {

enum class NormMode : uint8_t {
  kL0,
  kL1,
  kL2,
  kWhole3,
  kWhole4,
  kWhole5,
  kWhole6,
  kMax,
  kBelowTwo,
  kAboveTwo
};

class NormChoice {
 public:
  /// Throws ValueError, in the name of `op`, for a negative or NaN `p`.
  NormChoice(std::string_view op, double p, bool root, DType dtype);

  NormMode mode() const { return mode_; }
  std::string_view name() const;
  double p() const { return p_; }
  /// False for the norms that have no root, whatever was asked.
  bool root() const { return root_; }
  bool is_double() const { return is_double_; }
  bool gradient_needs_distance() const { return root_ || mode_ == NormMode::kMax; }

  Params step_power() const;
  /// For Finish and Rescale.
  Params finish_power() const;
  Params term_power() const;

  /// Calls `visit(Norm{}, T{})`, with T the compute type.
  template <class Visit>
  auto visit(Visit visit) const {
    return is_double_ ? visit_norm<double>(visit) : visit_norm<float>(visit);
  }

 private:
  template <class T, class Visit>
  auto visit_norm(Visit visit) const {
    switch (mode_) {
      case NormMode::kL0:
        return visit(L0Norm{}, T{});
      case NormMode::kL1:
        return visit(L1Norm{}, T{});
      case NormMode::kL2:
        return visit(WholeNorm<2>{}, T{});
      case NormMode::kWhole3:
        return visit(WholeNorm<3>{}, T{});
      case NormMode::kWhole4:
        return visit(WholeNorm<4>{}, T{});
      case NormMode::kWhole5:
        return visit(WholeNorm<5>{}, T{});
      case NormMode::kWhole6:
        return visit(WholeNorm<6>{}, T{});
      case NormMode::kMax:
        return visit(MaxNorm{}, T{});
      case NormMode::kBelowTwo:
        return visit(BelowTwoNorm{}, T{});
      case NormMode::kAboveTwo:
        break;
    }
    return visit(AboveTwoNorm{}, T{});
  }

  double leading_digits(double value) const;

  NormMode mode_;
  double p_;
  bool root_;
  bool is_double_;
};

}  // namespace lanefold::detail
