#include "lanefold/detail/ops/fused.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"

namespace lanefold {
namespace detail {
namespace {

Dims condensed_shape(const Call& call, const Dims& x) {
  require_rows(call.name, "x", x);
  const int64_t points = countable_pair_shape(call.name, x, x).from_end(1);
  // An empty batch gets here with any number of points.
  const int64_t twice = saturating_mul(points, std::max<int64_t>(points - 1, 0));
  if (twice == INT64_MAX)
    fail<MemoryError>(call.name, "the pairs of x with shape ", x, " are too many to count");
  return appended(x.without_last(2), {twice / 2});
}

// Copies between the slab and the pairs of `condensed`, which is shaped [..., 1, pairs].
void move_triangle(const Steps& steps, Script& script, const Window& condensed, const Window& slab,
                   int64_t points, bool to_slab) {
  const Window batch = script.part(condensed);
  auto move = move_over<TriangleMove>(slab);
  move.to_slab = to_slab;
  move.bytes = size_of(slab.spec.dtype);
  move.batch = positions_of(script.extents(), script.extents().size() - 2, batch, batch);
  move.stride = condensed.spec.byte_strides.from_end(1);
  move.points = points;
  steps.move(script, move, {slab, batch});
}

void check_forward(const Call& call) {
  metric_of(call);
  condensed_shape(call, call.input(0).shape);
}

Planned plan_forward(const Call& call) {
  const BoundMetric metric = metric_of(call);
  const TensorSpec& x = call.input(0);
  if (x.count() == 0 && metric.is_zero_without_features()) return plan_zeros(call);
  if (Planned whole =
          metric.is_one_fold() ? call.backend->condensed(metric, x, call.output(0)) : nullptr)
    return whole;

  const PairSteps steps(call, metric);
  const Dims shape = pair_shape(call.name, x.shape, x.shape);
  const auto write = [&](Script& script) {
    move_triangle(steps, script, output_window(call, 0, Role::kRowPoints).with_axis(2),
                  steps.distances_of(script, 0, 0, call.dtype), shape.from_end(1), false);
  };
  return plan_slabs(metric.name, shape, choose_slab(shape, steps.distance_limits()), write, true);
}

Schema backward_schema() {
  return {.inputs = {converted("grad", "C"), converted("x", "NM")},
          .outputs = {"grad_x"},
          .attributes = metric_attributes(),
          .dtypes = kFloats};
}

void check_backward(const Call& call) {
  differentiable_metric_of(call);
  require_shape(call.name, "grad", call.input(0), condensed_shape(call, call.input(1).shape));
}

Planned plan_backward(const Call& call) {
  const BoundMetric metric = metric_of(call);
  const TensorSpec& x = call.input(1);
  if (metric.gradient == BoundMetric::Gradient::kZero || call.input(0).count() == 0)
    return plan_zeros(call);

  const PairSteps steps(call, metric);
  const Dims shape = pair_shape(call.name, x.shape, x.shape);
  const auto add_parts = [&](Script& script, Totals totals) {
    const Window incoming = script.temporary(call.input(0).dtype, script.extents());
    move_triangle(steps, script, input_window(call, 0, Role::kRowPoints).with_axis(2), incoming,
                  shape.from_end(1), true);
    // The columns add to the same total as the rows.
    Total& columns = totals.of[1].emplace(totals.of[0].value());
    columns.high.role = columns.low.role = Role::kColumnPoints;
    steps.add_gradients(script, steps.widened(script, incoming),
                        input_window(call, 1, Role::kRowPoints),
                        input_window(call, 1, Role::kColumnPoints), {}, totals);
  };
  // A slab on the diagonal is half wasted, so smaller ones waste less.
  SlabLimits limits = steps.square_limits();
  if (steps.traits().steps_are_cheap)
    limits = {limits.pairs / 2, limits.points, limits.columns * 3 / 4};
  return steps.sum_gradients(shape, choose_slab(shape, limits),
                             {{output_window(call, 0, Role::kRowPoints)}}, add_parts, true);
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(pdist,
                 {.inputs = {converted("x", "NM")},
                  .outputs = {"out"},
                  .attributes = metric_attributes(),
                  .dtypes = kFloats,
                  .output_cores = {"C"},
                  .autocast = Schema::Autocast::kAlways},
                 check_forward, keeping_integers(plan_forward));

LANEFOLD_BACKWARD(pdist_backward, backward_schema(), check_backward, plan_backward);

}  // namespace lanefold
