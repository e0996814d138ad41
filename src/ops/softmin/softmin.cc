#include "ops/softmin/softmin.h"

#include "lanefold/detail/ops/fused.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"

namespace lanefold {
namespace detail {
namespace {

AttributeSchema temperature() { return {"temperature", AttributeSchema::Kind::kReal, 1.0}; }

// x1, x2 and bias are the inputs from `first` on.
Dims checked_pairs(const Call& call, size_t first, const BoundMetric& metric) {
  const double t = call.attribute<double>("temperature");
  if (!(t > 0 && t < HUGE_VAL))
    fail<ValueError>(call.name, "temperature must be finite and above 0, got ", t);
  const Dims shape =
      countable_pair_shape(call.name, call.input(first).shape, call.input(first + 1).shape);
  require_square_to_exclude_self(call, shape, first);
  if (const OptionalSpec& bias = call.inputs[first + 2]) {
    const Dims columns = appended(shape.without_last(2), {shape.from_end(1)});
    if (bias->rank() == 0 || bias->shape.from_end(1) != shape.from_end(1) ||
        broadcast_shapes(bias->shape, columns) != columns) {
      fail<ValueError>(call.name, "bias must have one value for each row of x2, and broadcast to ",
                       columns, ", got ", bias->shape);
    }
  }
  check_clouds(call, shape.without_last(2));
  const SumMethod method = sum_method_of(call);
  if (method == SumMethod::kGrid) refuse_method(call, "it is for the Gaussian kernel_matmul");
  if (method == SumMethod::kTree) {
    const std::string reason = why_not_unrolled(metric, call.input(first).shape.from_end(1), t);
    if (!reason.empty()) refuse_method(call, reason);
  }
  return shape;
}

Softmin softmin_of(const Call& call, size_t first) {
  return {pairing_of(call, pair_shape(call, first)),
          call,
          metric_of(call),
          call.attribute<double>("temperature"),
          input_window(call, first, Role::kRowPoints),
          input_window(call, first + 1, Role::kColumnPoints),
          input_window(call, first + 2, Role::kPairs).with_axis(2),
          first == 0 ? Window{} : input_window(call, 0, Role::kPairs).with_axis(1)};
}

void check_forward(const Call& call) { checked_pairs(call, 0, metric_of(call)); }

Planned plan_forward(const Call& call) {
  const Softmin softmin = softmin_of(call, 0);
  Planned unrolled = unrolled_softmin(softmin);
  return over_clouds(call, softmin.shape, unrolled ? std::move(unrolled) : staged_softmin(softmin));
}

Schema backward_schema() {
  return {.inputs = with_clouds({converted("grad", "P"), converted("x1", "PM"),
                                 converted("x2", "RM"), converted("bias", "R", true)}),
          .outputs = {"grad_x1", "grad_x2", "grad_bias"},
          .attributes = metric_attributes(
              {temperature(), flag_attribute("needs_x1", true), flag_attribute("needs_x2", true),
               flag_attribute("needs_bias", true), flag_attribute("exclude_self", false),
               method_attribute()}),
          .dtypes = kFloats,
          .shards = "P"};
}

void check_backward(const Call& call) {
  const Dims shape = checked_pairs(call, 1, differentiable_metric_of(call));
  require_shape(call.name, "grad", call.input(0), shape.without_last(1));
}

Planned plan_backward(const Call& call) {
  const Softmin softmin = softmin_of(call, 1);
  const bool has_pairs = call.input(0).count() != 0 && softmin.shape.from_end(1) != 0;
  Planned plan = has_pairs ? unrolled_softmin_backward(softmin) : plan_zeros(call);
  return over_clouds(call, softmin.shape,
                     plan ? std::move(plan) : staged_softmin_backward(softmin));
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(softmin,
                 {.inputs = with_clouds({converted("x1", "PM"), converted("x2", "RM"),
                                         converted("bias", "R", true)}),
                  .outputs = {"out"},
                  .attributes = metric_attributes(
                      {temperature(), flag_attribute("exclude_self", false), method_attribute()}),
                  .dtypes = kFloats,
                  .output_cores = {"P"},
                  .shards = "P",
                  .autocast = Schema::Autocast::kAlways},
                 check_forward, keeping_integers(plan_forward));

LANEFOLD_BACKWARD(softmin_backward, backward_schema(), check_backward, plan_backward);

}  // namespace lanefold
