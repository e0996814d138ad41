// The p-norms as formulas, for the derivatives and the long integers that have no compiled kernel.
#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

void check_p(std::string_view name, std::span<const double> /*values*/,
             std::vector<double>& settings) {
  if (settings.size() != 2 || settings[0] != 0) Norm::check_settings(name, settings);
}

Term p_norm(Pair& pair) {
  const double p = pair.setting(0);
  const bool root = pair.setting(1) != 0;
  const Term difference = pair.differences();
  if (p == 0) return held(sum(where(isnan(difference), difference, where(difference == 0, 0, 1))));
  pair.promise(norm_embedding(pair.points, p, root));
  if (p == HUGE_VAL && pair.features != 0) {
    // Each of several largest coordinates gets the whole derivative.
    const Term top = held(largest(abs(difference)));
    return derived_as(top, sum(where(abs(difference) == top, abs(difference), 0)));
  }
  return Norm(pair, p, root).with_scale_free_slopes(difference);
}

}  // namespace

LANEFOLD_METRIC("p_norm", p_norm, check_p);

}  // namespace lanefold::detail
