// A norm is the distance from the origin, so the pairwise schedule serves it, scaling included.
// That transposes what it reads, so the usual norm is a reduction instead.
#include "lanefold/detail/ops/reductions.h"
#include "metrics/minkowski/minkowski.h"
#include "operator/built_in.h"

namespace lanefold {
namespace detail {

const ReduceVariants& plain_length();
/// For the floats whose squares can leave the range: all but float16, which is summed in float32.
const ReduceVariants& wide_length();

namespace {

BoundMetric norm_of(const Call& call) {
  return p_norm(call.name, call.attribute<double>("p"), true, call.dtype);
}

Planned plan_norm(const Call& call) {
  if (call.input(0).count() == 0) return plan_zeros(call);
  if (call.attribute<double>("p") == 2) {
    const bool stays_in_range = call.dtype == DType::kFloat16;
    return call.backend->reduce(plain_length()[call.dtype], reduce_geometry(call), {},
                                stays_in_range ? nullptr : &wide_length()[call.dtype]);
  }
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
