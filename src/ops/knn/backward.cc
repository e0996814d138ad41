// The matrix here is rows by k. Each slab gathers its chosen points, takes the gradient of each row
// against its own few, and adds the points' shares back where they came from.
#include "lanefold/ops/fused.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"
#include "operator/steps/totals.h"

namespace lanefold {
namespace detail {
namespace {

Schema backward_schema() {
  return {.inputs = {converted("grad", "Pk"),
                     converted("x1", "PM"),
                     converted("x2", "RM"),
                     {.name = "index", .dtype = DType::kInt64, .core = "Pk"}},
          .outputs = {"grad_x1", "grad_x2"},
          .attributes = metric_attributes(
              {flag_attribute("needs_x1", true), flag_attribute("needs_x2", true)}),
          .dtypes = kFloats,
          .shards = "P"};
}

void check_backward(const Call& call) {
  differentiable_metric_of(call);
  const Dims shape = pair_shape(call, 1);
  const Dims& given = call.input(3).shape;
  if (given.size() != shape.size() || given.without_last(1) != shape.without_last(1)) {
    fail<ValueError>(call.name, "index must have the shape ", shape.without_last(1),
                     " and then one more axis, got ", given);
  }
  require_shape(call.name, "grad", call.input(0), given);
}

// The part of some points that follows the slab's batch, with all their rows.
Window batch_of(const Script& script, Window points) {
  points.role = Role::kColumnPoints;
  Window part = script.part(points);
  part.steps[part.steps.size() - 1] = 0;
  part.spec = points.spec;
  return part;
}

template <class RowMove>
void move_points(const PairSteps& steps, Script& script, RowMove move, const Window& indices,
                 const Window& points, const Window& slab, const Window& weights = {}) {
  move.bytes = size_of(slab.spec.dtype);
  move.pairs = positions_of(script.extents(), script.extents().size(), indices, points);
  move.point_count = points.spec.shape.from_end(2);
  move.point_stride = points.spec.byte_strides.from_end(2);
  move.features = points.spec.shape.from_end(1);
  move.feature_stride = points.spec.byte_strides.from_end(1);
  move.rows = indices.spec.count();
  steps.move(script, move, {slab, indices, points, weights});
}

// The slab's rows of x1, broadcast to `shape`, as [rows, 1, features].
Window one_per_batch(const PairSteps& steps, Script& script, Window x1, const Dims& shape) {
  const int64_t features = shape.from_end(1);
  const int64_t rows = TensorSpec(x1.spec.dtype, shape.without_last(1)).count();
  // A row that fills a slab by itself is too large to copy for nothing.
  if (rows == 1 && x1.spec.dtype == steps.computed()) {
    x1.spec.byte_strides = {0, 0, x1.spec.byte_strides.from_end(1)};
    x1.spec.shape = {1, 1, features};
    return x1;
  }
  const Window dense = script.temporary(steps.computed(), shape);
  steps.convert(script, x1, dense);
  return dense.reshaped({rows, 1, features});
}

void add_gradients(const Call& call, const PairSteps& steps, Script& script, const Totals& totals) {
  const int64_t features = call.input(1).shape.from_end(1);
  const int64_t k = script.extents().from_end(1);
  const Window indices = script.part(input_window(call, 3, Role::kPairs));
  const int64_t rows = indices.spec.count() / k;

  Dims queries = script.extents();
  queries[queries.size() - 1] = features;
  const Window x1 =
      one_per_batch(steps, script, script.part(input_window(call, 1, Role::kRowPoints)), queries);
  const Window weights = script.temporary(steps.computed(), script.extents());
  steps.convert(script, script.part(input_window(call, 0, Role::kPairs)), weights);
  const Window stored = script.temporary(call.input(2).dtype, {rows, k, features});
  GatherPoints gather{};
  gather.weight_bytes = size_of(steps.computed());
  move_points(steps, script, gather, indices, batch_of(script, input_window(call, 2, Role::kFixed)),
              stored, weights);
  const Window chosen = steps.widened(script, stored);
  // A bad index gathers NaN. Integers have none, so the weight carries the mark until now.
  if (!kFloats.contains(stored.spec.dtype)) {
    steps.map(script, nan_where_marked()[steps.computed()],
              {chosen, weights.reshaped({rows, k, 1})}, {chosen});
  }

  const auto parts =
      steps.gradients(script, weights.reshaped({rows, 1, k}), x1, chosen, {}, totals);
  // A formula may ignore the NaN that a bad index gathers.
  if (steps.has_derived_gradient() && totals.of[0]) {
    const Window marks = script.temporary(steps.computed(), {rows, 1, 1});
    steps.reduce(script, summed()[steps.computed()], {weights.reshaped({rows, 1, k})}, marks);
    steps.map(script, nan_where_marked()[steps.computed()], {parts[0], marks}, {parts[0]});
  }
  add_to(steps, script, totals.of[0], parts[0].reshaped(queries));
  if (const std::optional<Total>& total = totals.of[1]) {
    AddToPoints move{};
    move.low_offset = total->low.place - total->high.place;
    move_points(steps, script, move, indices, batch_of(script, total->high), parts[1]);
  }
}

Planned plan_backward(const Call& call) {
  const BoundMetric metric = metric_of(call);
  if (metric.gradient == BoundMetric::Gradient::kZero || call.input(0).count() == 0)
    return plan_zeros(call);
  const PairSteps steps(call, metric);
  const Dims& shape = call.input(0).shape;
  auto slabs = std::make_unique<Slabs>(metric.name, shape);
  // Here every pair has a point of its own.
  const int64_t pairs = steps.square_limits().points / 2;
  sum_over_slabs(
      steps, *slabs,
      steps.with_parameters(
          {{output_window(call, 0, Role::kRowPoints)},
           {.output = output_window(call, 1, Role::kColumnPoints), .dense = true}}),
      choose_slab(shape, {pairs, INT64_MAX, pairs}),
      [&](Script& script, const Totals& totals) { add_gradients(call, steps, script, totals); });
  return slabs;
}

}  // namespace
}  // namespace detail

LANEFOLD_BACKWARD(knn_backward, backward_schema(), check_backward, plan_backward);

}  // namespace lanefold
