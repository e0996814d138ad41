#include "metrics/engine/recipe.h"

namespace lanefold::detail {
namespace {

Term braycurtis(Pair& pair) {
  constexpr double kScale = 0x1p-60;
  const Term apart = sum(abs(pair.u - pair.v));
  const Term size = sum(abs(pair.u + pair.v));
  // Both sums are then taken again in smaller units.
  const Term overflows = !isfinite(apart + size);
  const Term u = pair.u * kScale;
  const Term v = pair.v * kScale;
  const auto in_range = [&](Term plain, Term small) {
    return derived_as(where(overflows, sum_if(overflows, abs(small)), plain),
                      where(overflows, kScale, 1) * plain);
  };
  return in_range(apart, u - v) / in_range(size, u + v);
}

}  // namespace

LANEFOLD_METRIC("braycurtis", braycurtis);

}  // namespace lanefold::detail
