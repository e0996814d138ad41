#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

// The row near 1 and less one of its features. That is exact where the offset is large, and the
// mean then has its digits.
Term moved(const Pair& pair, graph::Source side, Term row, int64_t feature) {
  const Term scale = inverse_scale(largest(abs(row)));
  const Term scaled = row * scale;
  const Term result = scaled - held(scaled[feature]);
  if (!pair.points.keeps_integers) return result;
  const Term rest = pair.with_rest(held(0 * result), side, scale);
  return result + (rest - rest[feature]);
}

Term correlation(Pair& pair) {
  pair.promise(sphere_embedding(pair.points, true));
  if (pair.features == 0) return pair.constant(NAN);
  const Term count = pair.number(static_cast<double>(pair.features));
  const auto centred = [&](graph::Source side, Term row) {
    const Term near = moved(pair, side, row, 0);
    return near - (sum(near) / count);
  };
  return one_less_cosine(pair, centred(graph::kX1, pair.u), centred(graph::kX2, pair.v));
}

Term weighted_correlation(Pair& pair) {
  if (pair.features == 0) return pair.constant(NAN);
  const Term weights = relative_weights(pair);
  const int64_t heaviest = std::ranges::max_element(pair.values()) - pair.values().begin();
  const auto centred = [&](graph::Source side, Term row) {
    const Term near = moved(pair, side, where(weights == 0, 0, row), heaviest);
    return near_one((near - (dot(weights, near) / sum(weights))) * sqrt(weights));
  };
  return one_less_cosine(pair, centred(graph::kX1, pair.u), centred(graph::kX2, pair.v));
}

}  // namespace

LANEFOLD_METRIC("correlation", correlation);
LANEFOLD_METRIC("weighted_correlation", weighted_correlation, check_weights);

}  // namespace lanefold::detail
