// A norm is the distance from the origin, so the pairwise schedule serves it, scaling included.
#include "lanefold/ops/reductions.h"
#include "metrics/minkowski/norm_plans.h"
#include "operator/moves.h"
#include "operator/shapes.h"

namespace lanefold {
namespace detail {
namespace {

NormChoice norm_of(const Call& call) {
  return {call.name, call.attribute<double>(2), true, call.input(0).dtype};
}

std::vector<OptionalSpec> norm_outputs(const Call& call) {
  norm_of(call);
  return {TensorSpec(call.input(0).dtype, ReducedShape(call, call.input(0).shape).result())};
}

std::unique_ptr<Executable> plan_norm(const Call& call, const Machine& machine) {
  const NormChoice norm = norm_of(call);
  const TensorSpec& x = call.input(0);
  if (x.count() == 0) return plan_zeros(norm.name(), call, machine);
  return plan_distances(call.name, norm,
                        against_origin(ReducedShape(call, x.shape).geometry(call), x.dtype),
                        x.dtype, machine);
}

std::vector<AttributeSchema> reduction_attributes() {
  std::vector<AttributeSchema> attributes = ReducedShape::attributes();
  attributes.push_back({"p", AttributeSchema::Kind::kReal, 2.0});
  return attributes;
}

}  // namespace
}  // namespace detail

const Operator& ops::vector_norm() {
  return detail::made_once([] {
    return Operator({.name = "vector_norm",
                     .inputs = {{"x"}},
                     .outputs = {"out"},
                     .attributes = detail::reduction_attributes(),
                     .dtypes = kFloats,
                     .shape_rule = detail::norm_outputs},
                    detail::plan_norm);
  });
}

}  // namespace lanefold
