#include "lanefold/detail/ops/reductions.h"
#include "operator/built_in.h"

namespace lanefold {
namespace detail {

const ReduceVariants& plain_sum();
/// For the floats whose sums can overflow: all but float16, which is summed in float32.
const ReduceVariants& wide_sum();

namespace {

Planned plan_sum(const Call& call) {
  const bool may_overflow = kFloats.contains(call.dtype) && call.dtype != DType::kFloat16;
  return call.backend->reduce(plain_sum()[call.dtype], reduce_geometry(call), {},
                              may_overflow ? &wide_sum()[call.dtype] : nullptr);
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(sum,
                 {.inputs = {{"x"}},
                  .outputs = {"out"},
                  .attributes = reduction_attributes(),
                  .dtypes = kFloats | kIntegers,
                  .output_dtype = [](DType dtype,
                                     size_t) { return plain_sum()[dtype].types[1].stored; },
                  .reduces = Schema::Reduces::kByAdding,
                  .autocast = Schema::Autocast::kOnAccelerators},
                 nullptr, plan_sum);

}  // namespace lanefold
