// The traced forms of a metric that the pairwise kernels are compiled from. Built-in and user
// metrics both come down to these.
#pragma once

#include "lanefold/detail/expr/programs.h"

namespace lanefold::detail {

/// One sum over the features of a pair. Step takes (sum, x, y, scale) and kParams parameters. Merge
/// and Finish are map programs. If Finish can flag a sum as out of range, Redo is a Rescaling.
template <class Initial, class Step, size_t kParams, class Merge, class Finish, class Redo = void>
struct Fold {};

/// How a flagged pair is computed again, relative to its largest difference:
///   Largest  is the Fold that finds that difference;
///   Settle   (sum, largest, distance) -> distance, and flags the pairs that need scaling;
///   Scaled   is the step whose `scale` is the largest difference;
///   Rescale  (sum, largest, distance, scaled sum) -> distance.
/// The plain programs replace Finish and Rescale in a call without the root.
template <class PlainFinish, class Largest, class Settle, class Scaled, class Rescale,
          class PlainRescale>
struct Rescaling {};

struct NoRepair {
  using Term = void;
};

/// What a pair adds to the gradient of its row. Term takes (x, y), kWeights values of the pair and
/// kParams parameters. Those values come from Weights (g, distance, parameters), or in a call
/// without the root from PlainWeights (g); where one of the two is void, the other always serves.
/// If a weight of 0 can make Term NaN, Careful is a slower term that it cannot.
template <class Term, size_t kWeights, size_t kParams, class Weights, class PlainWeights,
          class Careful = void, class Repairer = NoRepair>
struct Slope {};

/// The slope for pairs that Weights flags because their weight is out of range. Its three weights
/// are g and the two parts of log2 distance, for which it may need the Fold `Distances`.
template <class LogTerm, class Weights, class PlainWeights, class Distances>
struct Repair {
  using Term = LogTerm;
  using DistanceFold = Distances;
  template <size_t kParams>
  using AsSlope = Slope<LogTerm, 3, kParams, Weights, PlainWeights, void, Repair>;
};

/// A repair's term is multiplied by 2 to the power of this parameter, which is its last.
inline constexpr int kRepairExponentParam = 3;

/// Whether a slope with these weights reads the pair's distance.
template <class Weights, class PlainWeights>
LANEFOLD_INLINE constexpr bool reads_distance(bool root) {
  return std::is_void_v<PlainWeights> || (root && !std::is_void_v<Weights>);
}

}  // namespace lanefold::detail
