// A norm is the distance from the origin, so the pairwise schedule serves it, scaling included.
#include "lanefold/ops/reductions.h"
#include "metrics/minkowski/minkowski.h"
#include "operator/built_in.h"

namespace lanefold {
namespace detail {
namespace {

BoundMetric norm_of(const Call& call) {
  return p_norm(call.name, call.attribute<double>("p"), true, call.dtype);
}

Planned plan_norm(const Call& call) {
  if (call.input(0).count() == 0) return plan_zeros(call);
  return call.backend->distances(norm_of(call), against_origin(reduce_geometry(call), call.dtype),
                                 call.dtype);
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(vector_norm,
                 {.inputs = {{"x"}},
                  .outputs = {"out"},
                  .attributes = reduction_attributes({{"p", AttributeSchema::Kind::kReal, 2.0}}),
                  .dtypes = kFloats,
                  .reduces = Schema::Reduces::kOtherwise,
                  .autocast = Schema::Autocast::kOnAccelerators},
                 norm_of, plan_norm);

}  // namespace lanefold
