#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

template <class Coefficient>
Term polynomial(Term x, int terms, Coefficient coefficient) {
  Term total = coefficient(terms - 1);
  for (int k = terms - 2; k >= 0; --k) total = mul_add(total, x, coefficient(k));
  return total;
}

// ((1 + t) log(1 + t) + (1 - t) log(1 - t)) / t^2, for t^2 up to 1/4.
Term close_series(Term square, int terms) {
  return polynomial(square, terms, [](int k) { return 1.0 / ((k + 1) * ((2 * k) + 1)); });
}

// 2 log(1 + t), for t from 1/2 to 1.
Term far_series(Term t, int terms) {
  return polynomial(t - 0.75, terms, [](int k) {
    return k == 0 ? 2 * std::log(1.75) : -2 * std::pow(-1.75, -k) / k;
  });
}

// With t = (p - q) / (p + q), neither form needs a logarithm for each pair.
Term jensenshannon(Pair& pair) {
  // Shares that add up to the row's length have logarithms near 0, where those cancel least.
  const Term length = pair.number(static_cast<double>(std::max<int64_t>(pair.features, 1)));
  const auto total = [](Term row) { return sum(near_one(row)); };
  const auto shares = [&](Term row) { return near_one(row) * (length / total(row)); };
  const auto is_refused = [&](Term row) { return smallest(row) < 0 || total(row) == 0; };
  // It keeps zeros from the logarithm, and is far too small to show in a sum.
  const double least = pair.is_double() ? 0x1p-1000 : 0x1p-100;
  const auto at_least = [&](Term x) { return graph::quick_max(least, x); };

  const Term p = shares(pair.u);
  const Term q = shares(pair.v);
  const Term both = p + q;
  const Term t = (p - q) / at_least(both);
  const Term close = (t * t) * close_series(t * t, pair.is_double() ? 21 : 8);
  const Term log_ratio = abs(log(at_least(p)) - log(at_least(q)));
  const Term far = mul_add(both, far_series(abs(t), pair.is_double() ? 18 : 8),
                           -2 * (quick_min(p, q) * log_ratio));
  const Term divergence = sum(where(t * t <= 0.25, both * close, far)) / (4 * length);
  return where(is_refused(pair.u) || is_refused(pair.v), HUGE_VAL, flat_root(divergence));
}

}  // namespace

LANEFOLD_METRIC("jensenshannon", jensenshannon);

}  // namespace lanefold::detail
