#include "lanefold/detail/ops/fused.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"
#include "operator/steps/totals.h"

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
  Dims shape = x.without_last(2);
  shape.push_back(twice / 2);
  return shape;
}

// Between the slab and the pairs of `condensed`, which is shaped [..., 1, pairs].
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
  auto slabs = std::make_unique<Slabs>(metric.name, shape);
  const auto write = [&](Script& script) {
    move_triangle(steps, script, output_window(call, 0, Role::kRowPoints).with_axis(2),
                  steps.distances_of(script, 0, 0, call.dtype), shape.from_end(1), false);
  };
  slabs->each(choose_slab(shape, steps.distance_limits()), write, true);
  return slabs;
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
  auto slabs = std::make_unique<Slabs>(metric.name, shape);
  const auto add_parts = [&](Script& script, const Totals& totals) {
    const Window incoming = script.temporary(call.input(0).dtype, script.extents());
    move_triangle(steps, script, input_window(call, 0, Role::kRowPoints).with_axis(2), incoming,
                  shape.from_end(1), true);
    const Window g = steps.widened(script, incoming);
    const Window x1 = steps.points(script, script.part(input_window(call, 1, Role::kRowPoints)));
    const Window x2 = steps.points(script, script.part(input_window(call, 1, Role::kColumnPoints)));
    const auto parts = steps.gradients(script, g, x1, x2, {}, totals);
    Total columns = totals.of[0].value();
    columns.high.role = columns.low.role = Role::kColumnPoints;
    add_to(steps, script, totals.of[0], parts[0]);
    add_to(steps, script, columns, parts[1]);
  };
  // A slab on the diagonal is half wasted, so smaller ones waste less.
  SlabLimits limits = steps.square_limits();
  if (steps.traits().steps_are_cheap)
    limits = {limits.pairs / 2, limits.points, limits.columns * 3 / 4};
  sum_over_slabs(steps, *slabs, steps.with_parameters({{output_window(call, 0, Role::kRowPoints)}}),
                 choose_slab(shape, limits), add_parts, true);
  return slabs;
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
