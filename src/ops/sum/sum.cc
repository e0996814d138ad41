#include "backend/cpu/reduce/plan.h"
#include "lanefold/ops/reductions.h"
#include "operator/moves.h"
#include "operator/shapes.h"
#include "operator/steps/formulas.h"

namespace lanefold {
namespace detail {
namespace {

std::vector<OptionalSpec> sum_outputs(const Call& call) {
  return {TensorSpec(plain_sum_variant(call.input(0).dtype).types[1].stored,
                     ReducedShape(call, call.input(0).shape).result())};
}

std::unique_ptr<Executable> plan_sum(const Call& call, const Machine& machine) {
  if (call.output(0).count() == 0) return plan_zeros("reduce", call, machine);
  const DType dtype = call.input(0).dtype;
  const ReduceGeometry geometry = ReducedShape(call, call.input(0).shape).geometry(call);
  if (!kSumsMayOverflow.contains(dtype))
    return plan_reduce(call.name, plain_sum_variant(dtype), geometry, {}, machine);
  return plan_reduce_with_retry(call.name, plain_sum_variant(dtype), wide_sum_variant(dtype),
                                geometry, machine);
}

}  // namespace
}  // namespace detail

const Operator& ops::sum() {
  return detail::made_once([] {
    return Operator({.name = "sum",
                     .inputs = {{"x"}},
                     .outputs = {"out"},
                     .attributes = detail::ReducedShape::attributes(),
                     .dtypes = kFloats | kIntegers,
                     .shape_rule = detail::sum_outputs},
                    detail::plan_sum);
  });
}

}  // namespace lanefold
