// softmin as a fold over pairs, for the usual norms on short rows. All else runs on slabs.
#pragma once

#include "operator/steps/steps.h"

namespace lanefold::detail {

/// Both are null if the call is not for a fold.
Planned folded_softmin(const Call& call, const BoundMetric& metric);
Planned folded_softmin_backward(const Call& call, const BoundMetric& metric);

}  // namespace lanefold::detail
