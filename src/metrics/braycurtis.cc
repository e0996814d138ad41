#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

Term ratio_of_sums(Pair& pair, const std::function<Term(Term)>& weigh) {
  constexpr double kScale = 0x1p-60;
  const Term apart = sum(weigh(abs(pair.differences())));
  const Term size = sum(weigh(abs(pair.u + pair.v)));
  // Both sums are then taken again in smaller units.
  const Term overflows = !isfinite(apart + size);
  const Term u = pair.u * kScale;
  const Term v = pair.v * kScale;
  const auto in_range = [&](Term plain, Term small) {
    return derived_as(where(overflows, sum_if(overflows, weigh(abs(small))), plain),
                      where(overflows, kScale, 1) * plain);
  };
  return in_range(apart, u - v) / in_range(size, u + v);
}

Term braycurtis(Pair& pair) { return ratio_of_sums(pair, std::identity{}); }

Term weighted_braycurtis(Pair& pair) {
  if (pair.features == 0) return pair.constant(NAN);
  return ratio_of_sums(
      pair, [weights = relative_weights(pair)](Term row) { return masked(row, weights); });
}

}  // namespace

LANEFOLD_METRIC("braycurtis", braycurtis);
LANEFOLD_METRIC("weighted_braycurtis", weighted_braycurtis, check_weights);

}  // namespace lanefold::detail
