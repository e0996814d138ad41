#include "lanefold/ops/cdist.h"

#include "ops/moves.h"
#include "ops/norm_call.h"
#include "ops/norm_plans.h"
#include "ops/pair_shapes.h"

namespace lanefold {
namespace detail {
namespace {

NormChoice backward_norm(const Call& call) {
  const double p = call.attribute<double>(0);  // Accelerator runtimes write infinity as -1.
  return {call.name, p == -1 ? kInfinity<double> : p, call.attribute<bool>(1), call.input(0).dtype};
}

const TensorSpec* pointer_to(const OptionalSpec& spec) { return spec ? &*spec : nullptr; }

std::vector<OptionalSpec> forward_outputs(const Call& call) {
  forward_norm(call);
  return {TensorSpec(call.input(0).dtype,
                     pair_shape(call.name, call.input(0).shape, call.input(1).shape))};
}

std::unique_ptr<Executable> plan_forward(const Call& call, const Machine& machine) {
  const NormChoice norm = forward_norm(call);
  if (has_no_outputs(call) || call.input(0).count() == 0)
    return plan_zeros(norm.name(), call, machine);
  return plan_distances(call.name, norm,
                        make_geometry({&call.input(0), &call.input(1), &call.output(0)}),
                        call.output(0).dtype, machine);
}

std::vector<OptionalSpec> backward_outputs(const Call& call) {
  backward_norm(call);
  const Dims shape = pair_shape(call.name, call.input(1).shape, call.input(2).shape);
  require_shape(call.name, "grad", call.input(0), shape);
  if (const OptionalSpec& dist = call.inputs[3]) require_shape(call.name, "dist", *dist, shape);
  return {gradient_of(call, 1, 2), gradient_of(call, 2, 3)};
}

std::unique_ptr<Executable> plan_backward(const Call& call, const Machine& machine) {
  const NormChoice norm = backward_norm(call);
  if (norm.mode() == NormMode::kL0 || call.input(0).count() == 0 || call.input(1).count() == 0 ||
      has_no_outputs(call)) {
    return plan_zeros(norm.name(), call, machine);
  }
  const PairSpecs specs{&call.input(1),
                        &call.input(2),
                        &call.input(0),
                        pointer_to(call.inputs[3]),
                        pointer_to(call.outputs[0]),
                        pointer_to(call.outputs[1])};
  return plan_gradients(call.name, norm, specs, machine);
}

}  // namespace
}  // namespace detail

const Operator& ops::cdist() {
  return detail::made_once([] {
    return Operator({.name = "cdist",
                     .inputs = {{"x1"}, {"x2"}},
                     .outputs = {"out"},
                     .attributes = detail::norm_attributes(),
                     .dtypes = kFloats,
                     .shape_rule = detail::forward_outputs},
                    detail::plan_forward);
  });
}

const Operator& ops::cdist_backward() {
  return detail::made_once([] {
    return Operator({.name = "cdist_backward",
                     .inputs = {{"grad"}, {"x1"}, {"x2"}, {.name = "dist", .optional = true}},
                     .outputs = {"grad_x1", "grad_x2"},
                     .attributes = detail::norm_attributes(
                         {detail::needs("needs_x1"), detail::needs("needs_x2")}),
                     .dtypes = kFloats,
                     .shape_rule = detail::backward_outputs},
                    detail::plan_backward);
  });
}

}  // namespace lanefold
