#include "lanefold/ops/cdist.h"

#include "metrics/minkowski/norm_call.h"
#include "metrics/minkowski/norm_plans.h"
#include "operator/moves.h"
#include "operator/pair_shapes.h"
#include "operator/steps/totals.h"

namespace lanefold {
namespace detail {
namespace {

using Role = Window::Role;

NormChoice backward_norm(const Call& call) {
  const double p = call.attribute<double>(0);  // Accelerator runtimes write infinity as -1.
  return {call.name, p == -1 ? kInfinity<double> : p, call.attribute<bool>(1), call.dtype};
}

const TensorSpec* pointer_to(const OptionalSpec& spec) { return spec ? &*spec : nullptr; }

std::vector<OptionalSpec> forward_outputs(const Call& call) {
  forward_norm(call);
  return {TensorSpec(call.dtype, pair_shape(call.name, call.input(0).shape, call.input(1).shape))};
}

std::unique_ptr<Executable> forward_by_slabs(const Call& call, const NormChoice& norm,
                                             const Machine& machine) {
  const SlabSteps steps(call, norm, call.input(0).shape.from_end(1), machine);
  auto slabs = std::make_unique<Slabs>(norm.name(), call.output(0).shape);
  slabs->each(choose_slab(call.output(0).shape, steps.distance_limits()), [&](Script& script) {
    const Window slab =
        steps.distances(script, script.part(input_window(call, 0, Role::kRowPoints)),
                        script.part(input_window(call, 1, Role::kColumnPoints)), call.dtype);
    steps.convert(script, slab, script.part(output_window(call, 0, Role::kPairs)));
  });
  return slabs;
}

std::unique_ptr<Executable> plan_forward(const Call& call, const Machine& machine) {
  const NormChoice norm = forward_norm(call);
  if (has_no_outputs(call) || call.input(0).count() == 0)
    return plan_zeros(norm.name(), call, machine);
  if (needs_converted_slabs(call, machine)) return forward_by_slabs(call, norm, machine);
  const PairSpecs specs{&call.input(0), &call.input(1), &call.output(0)};
  return plan_distances(call.name, norm, make_geometry(specs, call.dtype), call.dtype, machine);
}

std::vector<OptionalSpec> backward_outputs(const Call& call) {
  backward_norm(call);
  const Dims shape = pair_shape(call.name, call.input(1).shape, call.input(2).shape);
  require_shape(call.name, "grad", call.input(0), shape);
  if (const OptionalSpec& dist = call.inputs[3]) require_shape(call.name, "dist", *dist, shape);
  return {gradient_of(call, 1, 2), gradient_of(call, 2, 3)};
}

std::unique_ptr<Executable> backward_by_slabs(const Call& call, const NormChoice& norm,
                                              const Machine& machine) {
  const SlabSteps steps(call, norm, call.input(1).shape.from_end(1), machine);
  const Dims& shape = call.input(0).shape;
  auto slabs = std::make_unique<Slabs>(norm.name(), shape);
  const auto add_parts = [&](Script& script, const Totals& totals) {
    const auto part = [&](size_t index, Role role) {
      return steps.widened(script, script.part(input_window(call, index, role)));
    };
    const Window g = part(0, Role::kPairs);
    const Window x1 = part(1, Role::kRowPoints);
    const Window x2 = part(2, Role::kColumnPoints);
    const auto parts =
        steps.gradients(script, g, x1, x2, {}, totals.needs_points(), totals.scaled_down);
    for (size_t i = 0; i < parts.size(); ++i) add_to(steps, script, totals.of[i], parts[i]);
  };
  sum_over_slabs(
      steps, *slabs,
      {{output_window(call, 0, Role::kRowPoints)}, {output_window(call, 1, Role::kColumnPoints)}},
      choose_slab(shape, steps.square_limits()), add_parts);
  return slabs;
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
  // A device's kernels read all distances from one matrix.
  const bool computes_matrix = machine.gpu && norm.gradient_needs_distance() &&
                               (!call.inputs[3] || compute_dtype(call.dtype) != call.dtype);
  if (needs_converted_slabs(call, machine) ||
      (computes_matrix && distances_outgrow_gradient(specs, int64_t{192} << 20)))
    return backward_by_slabs(call, norm, machine);
  return plan_gradients(call.name, norm, specs, machine);
}

}  // namespace
}  // namespace detail

const Operator& ops::cdist() {
  return detail::made_once([] {
    return Operator({.name = "cdist",
                     .inputs = {detail::converted("x1"), detail::converted("x2")},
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
                     .inputs = {detail::converted("grad"),
                                detail::converted("x1"),
                                detail::converted("x2"),
                                {.name = "dist", .optional = true}},
                     .outputs = {"grad_x1", "grad_x2"},
                     .attributes = detail::norm_attributes(
                         {detail::needs("needs_x1"), detail::needs("needs_x2")}),
                     .dtypes = kFloats,
                     .shape_rule = detail::backward_outputs},
                    detail::plan_backward);
  });
}

}  // namespace lanefold
