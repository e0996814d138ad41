#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

Term cosine(Pair& pair) {
  pair.promise(sphere_embedding(pair.points, false));
  if (pair.features == 0) return pair.constant(NAN);
  return one_less_cosine(near_one(pair.u), near_one(pair.v));
}

}  // namespace

LANEFOLD_METRIC("cosine", cosine);

}  // namespace lanefold::detail
