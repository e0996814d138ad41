#include "lanefold/detail/ops/cdist.h"

#include "metrics/engine/pair_shapes.h"
#include "ops/search/search.h"

namespace lanefold {
namespace detail {
namespace {

void check_forward(const Call& call) {
  metric_of(call);
  pair_shape(call, 0);
}

Planned plan_forward(const Call& call) {
  const bool is_sparse = sparse_rows_of(call.input(0)) || sparse_rows_of(call.input(1));
  return is_sparse ? plan_sparse_matrix(call) : plan_matrix(call, metric_of(call));
}

BoundMetric backward_metric(const Call& call) {
  const double p = call.attribute<double>("p");  // Accelerator runtimes write infinity as -1.
  return differentiable_metric_of(call, p == -1 ? HUGE_VAL : p);
}

Schema backward_schema() {
  return {.inputs = {converted("grad", "PR"),
                     converted("x1", "PM"),
                     converted("x2", "RM"),
                     {.name = "dist", .optional = true, .core = "PR"}},
          .outputs = {"grad_x1", "grad_x2"},
          .attributes = metric_attributes(
              {flag_attribute("needs_x1", true), flag_attribute("needs_x2", true)}),
          .dtypes = kFloats,
          .shards = "PR"};
}

void check_backward(const Call& call) {
  backward_metric(call);
  const Dims shape = pair_shape(call, 1);
  require_shape(call.name, "grad", call.input(0), shape);
  if (const OptionalSpec& dist = call.inputs[3]) require_shape(call.name, "dist", *dist, shape);
}

Planned backward_at_once(const Call& call, const BoundMetric& metric) {
  const auto given = [](const OptionalSpec& spec) { return spec ? &*spec : nullptr; };
  // A distance rounded to 16 bits no longer equals its largest difference, nor is it accurate
  // enough.
  const bool reads_dist = metric.slope_reads_distance() && compute_dtype(call.dtype) == call.dtype;
  return call.backend->gradients(
      metric,
      {&call.input(1), &call.input(2), &call.input(0), reads_dist ? given(call.inputs[3]) : nullptr,
       given(call.outputs[0]), given(call.outputs[1])},
      false);
}

Planned plan_backward(const Call& call) {
  const BoundMetric metric = backward_metric(call);
  if (metric.gradient == BoundMetric::Gradient::kZero || call.input(0).count() == 0)
    return plan_zeros(call);
  if (Planned whole = metric.slope != nullptr ? backward_at_once(call, metric) : nullptr)
    return whole;

  const PairSteps steps(call, metric);
  const Dims& shape = call.input(0).shape;
  const auto add_parts = [&](Script& script, const Totals& totals) {
    const Window g = steps.widened(script, script.part(input_window(call, 0, Role::kPairs)));
    steps.add_gradients(script, g, input_window(call, 1, Role::kRowPoints),
                        input_window(call, 2, Role::kColumnPoints), {}, totals);
  };
  const auto with_sides_times = [&](int64_t factor) {
    const auto [pairs, points, columns] = steps.gradient_limits();
    const Dims slab = choose_slab(shape, {factor * factor * pairs, points, factor * columns});
    // `others` is the axis of the other side's points, from the end.
    const auto gradient = [&](size_t side, Role role, int others) {
      const Window output = output_window(call, side, role);
      return Gradient{.output = output,
                      .has_one_part = output.is_present() &&
                                      slab.from_end(others) == shape.from_end(others) &&
                                      output.spec.shape.without_last(2) == shape.without_last(2)};
    };
    return steps.sum_gradients(
        shape, slab, {gradient(0, Role::kRowPoints, 1), gradient(1, Role::kColumnPoints, 2)},
        add_parts);
  };
  // A derived gradient has dozens of short steps for each slab. Where those are slow to start, they
  // cost more than leaving the cache does.
  const Backend::Traits traits = call.backend->traits();
  if (steps.has_derived_gradient() && !traits.steps_are_cheap) {
    if (Planned large = with_sides_times(2); large->workspace_bytes() <= 8 * traits.slab_bytes)
      return large;
  }
  return with_sides_times(1);
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(cdist,
                 {.inputs = {maybe_sparse("x1", "PM"), maybe_sparse("x2", "RM")},
                  .outputs = {"out"},
                  .attributes = metric_attributes(),
                  .dtypes = kFloats,
                  .output_cores = {"PR"},
                  .shards = "PR",
                  .autocast = Schema::Autocast::kAlways},
                 check_forward, keeping_integers(plan_forward));

LANEFOLD_BACKWARD(cdist_backward, backward_schema(), check_backward, plan_backward);

}  // namespace lanefold
