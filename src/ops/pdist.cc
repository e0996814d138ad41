#include "backend/cpu/nearest/plan.h"
#include "lanefold/ops/fused.h"
#include "metrics/minkowski/norm_call.h"
#include "metrics/minkowski/norm_kernels.h"
#include "operator/moves.h"
#include "operator/pair_shapes.h"
#include "operator/steps/totals.h"

namespace lanefold {
namespace detail {
namespace {

using Role = Window::Role;

Dims condensed_shape(const Call& call, const Dims& x) {
  forward_norm(call);
  require_rows(call.name, "x", x);
  const int64_t points = countable_pair_shape(call.name, x, x).from_end(1);
  // An empty batch gets here with any number of points.
  const int64_t twice = saturating_mul(points, std::max<int64_t>(points - 1, 0));
  if (twice == INT64_MAX)
    fail<MemoryError>(call.name, "the pairs of x with shape ", x, " are too many to count");
  Dims shape = x.without_last(2);
  shape.push_back(twice / 2);
  return shape;
}

// Between the slab and the pairs of `condensed`, which is shaped [..., 1, pairs].
void move_triangle(const SlabSteps& steps, Script& script, const Window& condensed,
                   const Window& slab, int64_t points, bool to_slab) {
  const Dims& extents = script.extents();
  const Window batch = script.part(condensed);
  TriangleMove move{};
  move.to_slab = to_slab;
  move.bytes = size_of(slab.spec.dtype);
  move.batch = positions_of(extents, extents.size() - 2, batch, batch);
  move.stride = condensed.spec.byte_strides.from_end(1);
  move.points = points;
  move.slab_rows = extents.from_end(2);
  move.slab_columns = extents.from_end(1);
  move.rows = slab.spec.count() / move.slab_columns;
  steps.move(script, move, [batch, slab](TriangleMove& aimed, const SlabPosition& at) {
    aimed.condensed = at[batch];
    aimed.slab = at[slab];
    aimed.first_row = at.origin.from_end(2);
    aimed.first_column = at.origin.from_end(1);
  });
}

std::vector<OptionalSpec> forward_outputs(const Call& call) {
  return {TensorSpec(call.dtype, condensed_shape(call, call.input(0).shape))};
}

std::unique_ptr<Executable> plan_forward(const Call& call, const Machine& machine) {
  const NormChoice norm = forward_norm(call);
  const TensorSpec& x = call.input(0);
  if (has_no_outputs(call) || x.count() == 0) return plan_zeros(norm.name(), call, machine);
  if (!machine.gpu)
    return plan_condensed(norm.name(), x, call.output(0), distance_kernels(norm, machine.target),
                          machine);

  const SlabSteps steps(call, norm, x.shape.from_end(1), machine);
  const Dims shape = pair_shape(call.name, x.shape, x.shape);
  auto slabs = std::make_unique<Slabs>(norm.name(), shape);
  const auto write = [&](Script& script) {
    const Window slab =
        steps.distances(script, script.part(input_window(call, 0, Role::kRowPoints)),
                        script.part(input_window(call, 0, Role::kColumnPoints)), call.dtype);
    move_triangle(steps, script, output_window(call, 0, Role::kRowPoints).with_axis(2), slab,
                  shape.from_end(1), false);
  };
  slabs->each(choose_slab(shape, steps.distance_limits()), write, true);
  return slabs;
}

std::vector<OptionalSpec> backward_outputs(const Call& call) {
  require_shape(call.name, "grad", call.input(0), condensed_shape(call, call.input(1).shape));
  return {TensorSpec(call.dtype, call.input(1).shape)};
}

std::unique_ptr<Executable> plan_backward(const Call& call, const Machine& machine) {
  const NormChoice norm = forward_norm(call);
  const TensorSpec& x = call.input(1);
  if (norm.mode() == NormMode::kL0 || has_no_outputs(call) || call.input(0).count() == 0)
    return plan_zeros(norm.name(), call, machine);

  const SlabSteps steps(call, norm, x.shape.from_end(1), machine);
  const Dims shape = pair_shape(call.name, x.shape, x.shape);
  auto slabs = std::make_unique<Slabs>(norm.name(), shape);
  const auto add_parts = [&](Script& script, const Totals& totals) {
    const Window incoming = script.temporary(call.input(0).dtype, script.extents());
    move_triangle(steps, script, input_window(call, 0, Role::kRowPoints).with_axis(2), incoming,
                  shape.from_end(1), true);
    const Window g = steps.widened(script, incoming);
    const Window x1 = steps.widened(script, script.part(input_window(call, 1, Role::kRowPoints)));
    const Window x2 =
        steps.widened(script, script.part(input_window(call, 1, Role::kColumnPoints)));
    const auto parts = steps.gradients(script, g, x1, x2, {}, {true, true}, totals.scaled_down);
    Total columns = totals.of[0].value();
    columns.high.role = columns.low.role = Role::kColumnPoints;
    add_to(steps, script, totals.of[0], parts[0]);
    add_to(steps, script, columns, parts[1]);
  };
  // A slab on the diagonal is half wasted, so those of the CPU are small.
  SlabLimits limits = steps.square_limits();
  if (!machine.gpu) limits = {limits.pairs / 2, limits.points, limits.columns * 3 / 4};
  sum_over_slabs(steps, *slabs, {{output_window(call, 0, Role::kRowPoints)}},
                 choose_slab(shape, limits), add_parts, true);
  return slabs;
}

}  // namespace
}  // namespace detail

const Operator& ops::pdist() {
  return detail::made_once([] {
    return Operator({.name = "pdist",
                     .inputs = {detail::converted("x")},
                     .outputs = {"out"},
                     .attributes = detail::norm_attributes(),
                     .dtypes = kFloats,
                     .shape_rule = detail::forward_outputs},
                    detail::plan_forward);
  });
}

const Operator& ops::pdist_backward() {
  return detail::made_once([] {
    return Operator({.name = "pdist_backward",
                     .inputs = {detail::converted("grad"), detail::converted("x")},
                     .outputs = {"grad_x"},
                     .attributes = detail::norm_attributes(),
                     .dtypes = kFloats,
                     .shape_rule = detail::backward_outputs},
                    detail::plan_backward);
  });
}

}  // namespace lanefold
