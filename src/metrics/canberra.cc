#include "metrics/engine/recipe.h"

namespace lanefold::detail {
namespace {

Term ratio(Term difference, Term size) { return where(size == 0, 0, abs(difference) / size); }

Term canberra(Pair& pair) {
  const Term u = pair.u;
  const Term v = pair.v;
  const double huge = pair.is_double() ? 0x1p1023 : 0x1p127;
  // A feature that could overflow makes the quick sum NaN.
  const auto size = [&](Term x) { return where(abs(x) < huge, abs(x), NAN); };
  const Term quick = sum(ratio(u - v, size(u) + size(v)));
  const Term scale = where(abs(u) + abs(v) < huge, 1, 0.5);
  const Term careful = ratio((u * scale) - (v * scale), abs(u * scale) + abs(v * scale));
  return derived_as(where(isnan(quick), sum_if(isnan(quick), careful), quick), sum(careful));
}

}  // namespace

LANEFOLD_METRIC("canberra", canberra);

}  // namespace lanefold::detail
