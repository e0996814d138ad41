// The matrix here is rows by k, or for compressed rows all their pairs by 1. Each slab gathers its
// chosen points, takes the gradient of each row against its own few, and adds the points' shares
// back where they came from.
#include "lanefold/detail/ops/search.h"
#include "ops/search/search.h"

namespace lanefold {
namespace detail {
namespace {

Schema backward_schema(bool is_compressed) {
  const char* const core = is_compressed ? "T" : "Pk";
  Schema schema{.inputs = {converted("grad", core), converted("x1", "PM"), converted("x2", "RM"),
                           typed("index", DType::kInt64, core)},
                .outputs = {"grad_x1", "grad_x2"},
                .attributes = metric_attributes(
                    {flag_attribute("needs_x1", true), flag_attribute("needs_x2", true)}),
                .dtypes = kFloats,
                .shards = is_compressed ? "" : "P"};
  if (is_compressed) schema.inputs.push_back(typed("starts", DType::kInt64, "S"));
  return schema;
}

bool is_compressed(const Call& call) { return call.inputs.size() > 4; }

void check_backward(const Call& call) {
  differentiable_metric_of(call);
  const Dims shape = pair_shape(call, 1);
  const Dims& given = call.input(3).shape;
  if (is_compressed(call)) {
    require_starts(call, call.input(4), shape);
    if (given.size() != 1 || (call.input(4).count() == 1 && given[0] != 0))
      fail<ValueError>(call.name,
                       "index must have one axis, with the pairs of all rows, got shape ", given);
  } else if (given.size() != shape.size() || given.without_last(1) != shape.without_last(1)) {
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

// Moves between a slab's pairs and the points that they choose on either side.
class Choices {
 public:
  Choices(const Call& call, const PairSteps& steps, Script& script)
      : steps_(steps), script_(script), pairs_(pair_shape(call, 1)), indices_(of_pairs(call, 3)) {
    if (!is_compressed(call)) return;
    owners_ = script.temporary(DType::kInt64, script.extents());
    FindOwners find{};
    find.stride = call.input(4).byte_strides[0];
    find.owner_count = call.input(4).count() - 1;
    find.pairs = owners_.spec.count();
    find.rows = ceil_div(find.pairs, FindOwners::kRun);
    steps.move(script, find, {owners_, input_window(call, 4, Role::kFixed)});
  }

  /// The slab's part of an input that has a value for each pair.
  Window of_pairs(const Call& call, size_t input) const {
    const Window whole = input_window(call, input, Role::kPairs);
    return script_.part(is_compressed(call) ? whole.with_axis(1) : whole);
  }

  /// `points` are whole. Only compressed rows choose among those of x1.
  template <class RowMove>
  void move(RowMove move, bool of_x1, Window points, const Window& slab,
            const Window& weights = {}) const {
    points.role = Role::kFixed;
    if (owners_.is_present()) {
      Axes<2> rows;
      for (int back = pairs_.size(); back >= 2; --back)
        rows.push(pairs_.from_end(back),
                  {0, back > 2 || of_x1 ? broadcast_stride(points.spec, back) : 0});
      move.pairs = rows;
      move.index_stride = indices_.steps[0];
    } else {
      points = batch_of(script_, points);
      move.pairs = positions_of(script_.extents(), script_.extents().size(), indices_, points);
    }
    move.bytes = size_of(slab.spec.dtype);
    move.point_count = points.spec.shape.from_end(2);
    move.point_stride = points.spec.byte_strides.from_end(2);
    move.features = points.spec.shape.from_end(1);
    move.feature_stride = points.spec.byte_strides.from_end(1);
    move.rows = indices_.spec.count();
    steps_.move(script_, move, {slab, of_x1 ? Window{} : indices_, points, weights, owners_});
  }

  void add(const std::optional<Total>& total, bool of_x1, const Window& part) const {
    if (!total) return;
    AddToPoints adding{};
    adding.low_offset = total->low.place - total->high.place;
    move(adding, of_x1, total->high, part);
  }

 private:
  const PairSteps& steps_;
  Script& script_;
  Dims pairs_;
  Window indices_;
  Window owners_;
};

// The slab's rows of x1, broadcast to `shape`, as [rows, 1, features].
Window one_per_batch(const PairSteps& steps, Script& script, Window x1, const Dims& shape) {
  const int64_t features = shape.from_end(1);
  const int64_t rows = TensorSpec(x1.spec.dtype, shape.without_last(1)).count();
  // A row that fills a slab by itself is too large to copy for nothing.
  const DType dtype = steps.point_dtype(x1.spec.dtype);
  if (rows == 1 && x1.spec.dtype == dtype) {
    x1.spec.byte_strides = {0, 0, x1.spec.byte_strides.from_end(1)};
    x1.spec.shape = {1, 1, features};
    return x1;
  }
  const Window dense = script.temporary(dtype, shape);
  steps.convert(script, x1, dense);
  return dense.reshaped({rows, 1, features});
}

void add_gradients(const Call& call, const PairSteps& steps, Script& script, const Totals& totals) {
  const int64_t features = call.input(1).shape.from_end(1);
  const int64_t k = script.extents().from_end(1);
  const int64_t rows = TensorSpec(call.dtype, script.extents()).count() / k;
  const Choices choices(call, steps, script);
  const Window weights = script.temporary(steps.computed(), script.extents());
  steps.convert(script, choices.of_pairs(call, 0), weights);
  const auto gathered = [&](size_t input) {
    const Window slab = script.temporary(call.input(input).dtype, {rows, k, features});
    GatherPoints gather{};
    gather.weight_bytes = size_of(steps.computed());
    choices.move(gather, input == 1, input_window(call, input, Role::kFixed), slab, weights);
    return slab;
  };

  const Dims queries = appended(script.extents().without_last(1), {features});
  const Window x1 =
      is_compressed(call)
          ? steps.points(script, gathered(1))
          : one_per_batch(steps, script, script.part(input_window(call, 1, Role::kRowPoints)),
                          queries);
  const Window stored = gathered(2);
  const Window chosen = steps.points(script, stored);
  // A bad index gathers NaN. Integers have none, so the weight carries the mark until now.
  if (!kFloats.contains(stored.spec.dtype) && kFloats.contains(chosen.spec.dtype)) {
    steps.map(script, nan_where_marked()[steps.computed()],
              {chosen, weights.reshaped({rows, k, 1})}, {chosen});
  }

  const auto parts =
      steps.listed_gradients(script, weights.reshaped({rows, 1, k}), x1, chosen, totals);
  // A formula may ignore the NaN that a bad index gathers.
  if (steps.has_derived_gradient() && totals.of[0]) {
    const Window marks = script.temporary(steps.computed(), {rows, 1, 1});
    steps.reduce(script, summed()[steps.computed()], {weights.reshaped({rows, 1, k})}, marks);
    steps.map(script, nan_where_marked()[steps.computed()], {parts[0], marks}, {parts[0]});
  }
  if (is_compressed(call))
    choices.add(totals.of[0], true, parts[0]);
  else
    add_to(steps, script, totals.of[0], parts[0].reshaped(queries));
  choices.add(totals.of[1], false, parts[1]);
}

Planned plan_backward(const Call& call) {
  const BoundMetric metric = metric_of(call);
  if (metric.gradient == BoundMetric::Gradient::kZero || call.input(0).count() == 0)
    return plan_zeros(call);
  const PairSteps steps(call, metric);
  const Dims shape = is_compressed(call) ? Dims{call.input(0).count(), 1} : call.input(0).shape;
  // Every pair gathers a point of its own, so the limit on points bounds the pairs.
  const int64_t pairs = steps.square_limits().points / 2;
  return steps.sum_gradients(
      shape, choose_slab(shape, {pairs, INT64_MAX, pairs}),
      {{.output = output_window(call, 0, Role::kRowPoints), .dense = is_compressed(call)},
       {.output = output_window(call, 1, Role::kColumnPoints), .dense = true}},
      [&](Script& script, const Totals& totals) { add_gradients(call, steps, script, totals); });
}

}  // namespace
}  // namespace detail

LANEFOLD_BACKWARD(knn_backward, backward_schema(false), check_backward, plan_backward);
LANEFOLD_BACKWARD(radius_backward, backward_schema(true), check_backward, plan_backward);

}  // namespace lanefold
