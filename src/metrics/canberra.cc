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
  return derived_as(where(isnan(quick), sum_if(isnan(quick), careful), quick), sum(careful));
}

Term canberra(Pair& pair) { return sum_of_ratios(pair, std::identity{}); }

Term weighted_canberra(Pair& pair) {
  if (!std::ranges::all_of(pair.values(),
                           [](double weight) { return weight == 0 || is_moderate(weight); }))
    pair.widen();
  return sum_of_ratios(pair,
                       [weights = pair.parameters("w")](Term row) { return masked(row, weights); });
}

}  // namespace

LANEFOLD_METRIC("canberra", canberra);
LANEFOLD_METRIC("weighted_canberra", weighted_canberra, check_weights);

}  // namespace lanefold::detail
