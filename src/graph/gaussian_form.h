// Finds whether a fold is made of Gaussian sums, as kernel_matmul and its derivatives are.
#pragma once

#include <optional>

#include "graph/fold_code.h"

namespace lanefold::detail::graph {

/// With `d` a row's coordinates less a column's, a moment is the sum over the columns of
///   field * d[axis]^power * 2^(the sum over k of rate[k] * d[k]^2).
/// A field is a value of the column, and a rate is the product of a row's part and a column's.
struct GaussianForm {
  static constexpr int kMostDimensions = 3;
  struct Moment {
    int field;
    int axis;
    /// Up to 2.
    int power;

    bool operator==(const Moment&) const = default;
  };

  int dimensions = 0;
  int fields = 0;
  std::vector<Moment> moments = {};
  /// By Side: from kRow, or a column's values, to the coordinates, the parts of the rates, and for
  /// a column the fields.
  std::array<Kernel, 2> of_side = {};
  /// From kRow and the moments to the sums of kState.
  Kernel sums = {};

  bool has_powers() const {
    return std::ranges::any_of(moments, [](const Moment& moment) { return moment.power != 0; });
  }
};

/// It knows the exponential only as Opcode::kQuickExp2, which no user's formula holds. The error of
/// a sum of moments follows their terms, and in another formula those could cancel.
std::optional<GaussianForm> gaussian_form_of(const FoldCode& code);

}  // namespace lanefold::detail::graph
