#include "metrics/engine/recipe.h"
#include "metrics/inner_folds.h"

namespace lanefold::detail {
namespace {

Term inner(Pair& pair) {
  pair.formula().is_never_negative = false;
  pair.formula().fold = &inner_folds().all[pair.is_double() ? 1 : 0];
  pair.promise({.norm = Embedding::Norm::kInner,
                .slack = promised_error(pair.points.dtype),
                .dimensions = pair.features});
  const double unit = pair.is_double() ? kInnerUnit<double> : kInnerUnit<float>;
  const Term plain = dot(pair.u, pair.v);
  const Term overflows = !isfinite(plain);
  const Term small =
      reduced(Opcode::kDot, pair.u * (1 / unit), (pair.v * (1 / unit)).id(), overflows.id());
  // Scaling can turn a tiny factor of an infinity into 0.
  return -derived_as(where(overflows && !isnan(small), small * unit * unit, plain), plain);
}

}  // namespace

LANEFOLD_METRIC("inner", inner);

}  // namespace lanefold::detail
