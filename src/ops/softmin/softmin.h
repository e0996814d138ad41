// softmin is a soft fold over the costs of pairs, which weights.h defines. The fold runs unrolled
// where that is quickest, and otherwise in stages, which serve every metric and device.
#pragma once

#include "operator/steps/steps.h"

namespace lanefold::detail {

/// A checked call of softmin or softmin_backward.
struct Softmin {
  const Call& call;
  BoundMetric metric;
  /// The batch, the rows and the columns.
  Dims shape;
  double temperature;
  bool exclude_self;
  Window x1;
  Window x2;
  /// [..., 1, R], or absent.
  Window bias;
  /// The incoming gradient, as [..., P, 1]. It is absent in the forward call.
  Window grad;
};

/// Both are null for a call that is not worth unrolling.
Planned unrolled_softmin(const Softmin& softmin);
Planned unrolled_softmin_backward(const Softmin& softmin);

Planned staged_softmin(const Softmin& softmin);
Planned staged_softmin_backward(const Softmin& softmin);

}  // namespace lanefold::detail
