#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

// Taking the first feature away is exact where the offset is large, and the mean then has its
// digits.
Term centred(Term row, Term count) {
  const Term scaled = near_one(row);
  const Term moved = scaled - held(scaled[0]);
  return moved - (sum(moved) / count);
}

Term correlation(Pair& pair) {
  pair.promise(sphere_embedding(pair.points, true));
  if (pair.features == 0) return pair.constant(NAN);
  const Term count = pair.number(static_cast<double>(pair.features));
  return one_less_cosine(centred(pair.u, count), centred(pair.v, count));
}

}  // namespace

LANEFOLD_METRIC("correlation", correlation);

}  // namespace lanefold::detail
