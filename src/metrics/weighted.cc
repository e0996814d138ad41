#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

void check_norm(std::string_view name, std::span<const double> weights,
                std::vector<double>& settings) {
  Norm::check_settings(name, settings);
  check_weights(name, weights, settings);
}

// Weights multiply the differences. Weighted rows would lose their digits at a large offset.
Term minkowski(Pair& pair) {
  const double p = pair.setting(0);
  const bool root = pair.setting(1) != 0;
  const Term weights = pair.parameters("w");
  const Term differences = pair.differences();
  std::vector<double> roots;
  Embedding embedding = norm_embedding(pair.points, p, root);
  for (const double weight : pair.values()) {
    roots.push_back(weight == 0 ? 0 : std::pow(weight, 1 / p));
    if (weight != 0 && !std::isnormal(roots.back())) embedding.slack = HUGE_VAL;
  }
  pair.promise(with_scales(std::move(embedding), roots));
  if (p < 1) {
    // A weight's root may be out of range, but the sum is in range wherever its root is.
    pair.widen();
    const Term total = sum(times(weights, pow(abs(differences), pair.number(p))));
    return root ? pow(total, pair.number(1 / p)) : total;
  }
  const Norm norm(pair, p, root);
  if (!are_moderate(roots, 0)) pair.widen();
  const Term scales = pair.row_of(roots);
  const Term scaled = scales * differences;
  return norm.weighted(std::ranges::count(roots, 0) != 0 ? where(scales == 0, 0, scaled) : scaled,
                       differences, weights);
}

}  // namespace

LANEFOLD_METRIC("minkowski", minkowski, check_norm);

}  // namespace lanefold::detail
