#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold {

namespace ops {
/// (x1, x2) -> out, with the attributes p, root and metric.
LANEFOLD_API const Operator& cdist();
/// (grad, x1, x2, optional dist) -> (grad_x1, grad_x2), with p, root, needs_x1, needs_x2 and
/// metric.
LANEFOLD_API const Operator& cdist_backward();
}  // namespace ops

struct NormOptions {
  double p = 2;
  /// False leaves the root out, which at p = 2 gives squared distances.
  bool root = true;
  /// In place of the p-norm. p and root must then keep their defaults.
  std::optional<Metric> metric = std::nullopt;
};

/// The distance between each row of x1 [..., P, M] and each of x2 [..., R, M]: [..., P, R].
LANEFOLD_API Tensor cdist(const ConstView& x1, const ConstView& x2, NormOptions options = {});

struct CdistBackwardOptions {
  double p = 2;
  bool root = true;
  /// What `cdist` returned for the same arguments. It saves computing them again.
  OptionalInput dist = std::nullopt;
  bool needs_x1 = true;
  bool needs_x2 = true;
  std::optional<Metric> metric = std::nullopt;
};

struct PairGradients {
  std::optional<Tensor> x1;
  std::optional<Tensor> x2;
};

/// The gradients of `sum(grad * cdist(x1, x2))`, shaped like x1 and x2.
LANEFOLD_API PairGradients cdist_backward(const ConstView& grad, const ConstView& x1,
                                          const ConstView& x2,
                                          const CdistBackwardOptions& options = {});

}  // namespace lanefold
