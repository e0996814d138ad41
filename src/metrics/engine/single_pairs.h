// The gradients of a metric that is a formula, for a list of pairs of short rows. Stages would fill
// one lane of each vector there, so the formula is unrolled into a map over the pairs.
#pragma once

#include "metrics/engine/staged_metric.h"

namespace lanefold::detail {

bool maps_single_pairs(const MetricFormula& formula, int64_t features, DType computed);

/// `incoming` has a value for each pair, and the points have its shape, once broadcast, and then
/// the features. Gives the gradient of each pair's own two points, where it is `needed`.
std::array<Window, 2> single_pair_gradients(const Steps& steps, Script& script,
                                            const MetricFormula& formula, const Window& incoming,
                                            const std::array<Window, 2>& points,
                                            std::array<bool, 2> needed);

}  // namespace lanefold::detail
