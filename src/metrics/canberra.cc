#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

Term ratio(Term difference, Term size) { return where(size == 0, 0, abs(difference) / size); }

Term sum_of_ratios(Pair& pair, const std::function<Term(Term)>& weigh) {
  const Term u = pair.u;
  const Term v = pair.v;
  const double huge = pair.is_double() ? 0x1p1023 : 0x1p127;
  // A feature that could overflow makes the quick sum NaN.
  const auto size = [&](Term x) { return where(abs(x) < huge, abs(x), NAN); };
  const Term quick = sum(weigh(ratio(pair.differences(), size(u) + size(v))));
  const Term scale = where(abs(u) + abs(v) < huge, 1, 0.5);
  const Term careful = weigh(ratio((u * scale) - (v * scale), abs(u * scale) + abs(v * scale)));

  // For the derivatives, the same again with as much as possible known from one row.
  const auto scale_for = [&](Term x) { return where(abs(x) < huge, 1, 0.5); };
  const Term least = held(quick_min(scale_for(u), scale_for(v)));
  const Term both = mul_add(abs(u), least, abs(v) * least);
  const Term smooth = abs((u * least) - (v * least)) / derived_as(where(both == 0, 1, both), both);
  return derived_as(where(isnan(quick), sum_if(isnan(quick), careful), quick), sum(weigh(smooth)));
}

Term canberra(Pair& pair) { return sum_of_ratios(pair, std::identity{}); }

Term weighted_canberra(Pair& pair) {
  if (!are_moderate(pair.values(), 0)) pair.widen();
  return sum_of_ratios(pair,
                       [weights = pair.parameters("w")](Term row) { return masked(row, weights); });
}

}  // namespace

LANEFOLD_METRIC("canberra", canberra);
LANEFOLD_METRIC("weighted_canberra", weighted_canberra, check_weights);

}  // namespace lanefold::detail
