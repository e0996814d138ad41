// softmin is a soft fold over the costs of pairs, which weights.h defines. The fold runs unrolled
// where that is quickest, and otherwise in stages, which serve every metric and device.
#pragma once

#include "operator/steps/steps.h"

namespace lanefold::detail {

/// A checked call of softmin or softmin_backward.
struct Softmin : Pairing {
  const Call& call;
  BoundMetric metric;
  double temperature;
  Window x1;
  Window x2;
  /// [..., 1, R], or absent.
  Window bias;
  /// The incoming gradient, as [..., P, 1]. It is absent in the forward call.
  Window grad;
};

/// Why no size of this call could be unrolled, or else empty.
std::string why_not_unrolled(const BoundMetric& metric, int64_t features, double temperature);

/// Both are null for a call that is not worth unrolling.
Planned unrolled_softmin(const Softmin& softmin);
Planned unrolled_softmin_backward(const Softmin& softmin);

Planned staged_softmin(const Softmin& softmin);
Planned staged_softmin_backward(const Softmin& softmin);

}  // namespace lanefold::detail
