#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

// The features that both rows have stand for all.
Term nan_euclidean(Pair& pair) {
  const Term is_shared = !isnan(pair.u) && !isnan(pair.v);
  const Term share = sum(where(is_shared, 1, 0)) / pair.number(static_cast<double>(pair.features));
  return Norm(pair, 2, true)(where(is_shared, pair.differences(), 0)) / sqrt(share);
}

}  // namespace

LANEFOLD_METRIC("nan_euclidean", nan_euclidean);

}  // namespace lanefold::detail
