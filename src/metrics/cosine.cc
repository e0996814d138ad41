#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

Term cosine(Pair& pair) {
  pair.promise(sphere_embedding(pair.points, false));
  if (pair.features == 0) return pair.constant(NAN);
  return one_less_cosine(pair, near_one(pair.u), near_one(pair.v));
}

Term weighted_cosine(Pair& pair) {
  if (pair.features == 0) return pair.constant(NAN);
  const Term roots = sqrt(relative_weights(pair));
  const auto weighted = [&](Term row) {
    return near_one(near_one(where(roots == 0, 0, row)) * roots);
  };
  return one_less_cosine(pair, weighted(pair.u), weighted(pair.v));
}

}  // namespace

LANEFOLD_METRIC("cosine", cosine);
LANEFOLD_METRIC("weighted_cosine", weighted_cosine, check_weights);

}  // namespace lanefold::detail
