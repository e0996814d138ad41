#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

void check_variances(std::string_view name, std::span<const double> variances,
                     std::vector<double>& /*settings*/) {
  for (const double variance : variances) {
    if (!(variance >= 0)) fail<ValueError>(name, "V must be 0 or more, got ", variance);
  }
}

Term seuclidean(Pair& pair) {
  const Term variances = pair.parameters("V");
  if (!are_moderate(pair.values(), std::nullopt, 100)) pair.widen();
  std::vector<double> scales;
  for (const double variance : pair.values()) scales.push_back(1 / std::sqrt(variance));
  pair.promise(with_scales(norm_embedding(pair.points, 2, true), std::move(scales)));
  const Term scaled = pair.differences() * (1 / sqrt(variances));
  // An infinite variance is a weight of 0.
  const bool drops = std::ranges::count(pair.values(), HUGE_VAL) != 0;
  return Norm(pair, 2, true)(drops ? where(isfinite(variances), scaled, 0) : scaled);
}

}  // namespace

LANEFOLD_METRIC("seuclidean", seuclidean, check_variances);

}  // namespace lanefold::detail
