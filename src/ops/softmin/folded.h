// softmin as a fold over pairs, for the usual norms on short rows. All else runs on slabs.
#pragma once

#include "operator/steps/steps.h"

namespace lanefold::detail {

/// Null if the call is not for a fold.
Planned folded_softmin(const Call& call, const BoundMetric& metric);

/// `on_slabs` plans what serves where a fold does not.
Planned folded_softmin_backward(const Call& call, const BoundMetric& metric,
                                const std::function<Planned()>& on_slabs);

}  // namespace lanefold::detail
