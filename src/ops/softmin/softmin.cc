#include <cmath>

#include "lanefold/detail/ops/fused.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"
#include "operator/steps/totals.h"
#include "ops/softmin/folded.h"

namespace lanefold {
namespace detail {
namespace softmin_steps {
const ReduceVariants& least_cost();
const ReduceVariants& weight_sum();
const MapVariants& excess_cost();
const MapVariants& merge_slab();
const MapVariants& finished_rows();
const MapVariants& row_share();
const MapVariants& choose_far();
const MapVariants& plain_incoming();
const MapVariants& biased_incoming();
}  // namespace softmin_steps

namespace {

using namespace softmin_steps;

AttributeSchema temperature() { return {"temperature", AttributeSchema::Kind::kReal, 1.0}; }

// x1, x2 and bias are the inputs from `first` on.
Dims checked_pairs(const Call& call, size_t first) {
  if (const double t = call.attribute<double>("temperature"); !(t > 0 && t < HUGE_VAL))
    fail<ValueError>(call.name, "temperature must be finite and above 0, got ", t);
  const Dims shape =
      countable_pair_shape(call.name, call.input(first).shape, call.input(first + 1).shape);
  require_square_to_exclude_self(call, shape, first);
  if (const OptionalSpec& bias = call.inputs[first + 2]) {
    Dims columns = shape.without_last(2);
    columns.push_back(shape.from_end(1));
    if (bias->rank() == 0 || bias->shape.from_end(1) != shape.from_end(1) ||
        broadcast_shapes(bias->shape, columns) != columns) {
      fail<ValueError>(call.name, "bias must have one value for each row of x2, and broadcast to ",
                       columns, ", got ", bias->shape);
    }
  }
  return shape;
}

// The formulas' (scale, t, rest). Costs are scaled by 1/4, so that subtracting two cannot overflow;
// that loses only digits far below the temperature. The temperature is given as two factors, since
// float32 may not hold it. The second is 1 for any ordinary temperature.
Params scale_and_temperature(double t, DType computed) {
  const bool is_double = computed == DType::kFloat64;
  const double scale = t >= (is_double ? 0x1p-960 : 0x1p-100) ? 0.25 : 1;
  if (is_double) return {Param{scale}, Param{t * scale}, Param{1}};
  const double scaled = std::clamp(t, 0x1p-252, 0x1p252) * scale;
  const double first = std::clamp(scaled, 0x1p-126, 0x1p126);
  return {Param{scale}, Param{first}, Param{scaled / first}};
}

// Weights stay the same if distances, bias and temperature are all scaled alike.
struct Units {
  Params temperature;
  double point_factor = 1;
  /// Applied twice, since its square may be out of range.
  double bias_factor = 1;
};

// For rows whose distances all overflow, of a metric with this `scale_degree`. These units hold the
// distances of any row whose gradient is still in range.
Units far_units(double t, double degree, DType computed) {
  const bool is_double = computed == DType::kFloat64;
  const double shift =
      std::min(is_double ? 1000.0 : 120.0, std::floor((is_double ? 1900 : 224) / degree));
  const double half = std::exp2(-shift * degree / 2);
  return {scale_and_temperature(std::max(t * half * half, std::numeric_limits<double>::min()),
                                computed),
          std::exp2(-shift), half};
}

class Softmin {
 public:
  Softmin(const Call& call, size_t first)
      : call_(call),
        metric_(metric_of(call)),
        shape_(checked_pairs(call, first)),
        x1_(input_window(call, first, Role::kRowPoints)),
        x2_(input_window(call, first + 1, Role::kColumnPoints)),
        has_bias_(call.inputs[first + 2].has_value()),
        bias_(input_window(call, first + 2, Role::kPairs).with_axis(2)),
        steps_(call, metric_),
        type_(steps_.computed()),
        near_{scale_and_temperature(call.attribute<double>("temperature"), type_)},
        far_(
            far_units(call.attribute<double>("temperature"), metric_.promises.scale_degree, type_)),
        slabs_(std::make_unique<Slabs>(metric_.name, shape_)) {}

  Planned forward() && {
    const Window out = output_window(call_, 0, Role::kPairs).with_axis(1);
    if (shape_.from_end(1) == 0) {
      slabs_->once([&](Script& script) {
        const Window infinity = script.temporary(type_, {});
        steps_.fill(script, infinity, HUGE_VAL);
        steps_.convert(script, infinity, out);
      });
      return std::move(slabs_);
    }
    slabs_->each(steps_.wide_slab(shape_), [&](Script& script) {
      const Rows rows = take_rows(script);
      sum_rows(script, rows, near_, false);
      script.begin(Script::Sweep::kOnce);
      steps_.map(script, finished_rows()[type_], {rows.least, rows.sum}, {rows.least},
                 near_.temperature);
      steps_.convert(script, rows.least, script.part(out));
    });
    return std::move(slabs_);
  }

  Planned backward() && {
    SlabLimits limits = steps_.square_limits();
    limits.columns = std::max(limits.columns, shape_.from_end(1) / kSlabsPerRow);
    // A larger bias lowers the result.
    const Gradient of_bias{.output = output_window(call_, 2, Role::kPairs).with_axis(2),
                           .factor = -1};
    sum_over_slabs(steps_, *slabs_,
                   steps_.with_parameters({{output_window(call_, 0, Role::kRowPoints)},
                                           {output_window(call_, 1, Role::kColumnPoints)},
                                           of_bias}),
                   choose_slab(shape_, limits),
                   [&](Script& script, const Totals& totals) { add_gradients(script, totals); });
    return std::move(slabs_);
  }

 private:
  struct Rows {
    Window least;
    /// What rounding took from it.
    Window low;
    Window sum;
  };

  Rows take_rows(Script& script) const {
    Dims shape = script.extents();
    shape[shape.size() - 1] = 1;
    return {script.temporary(type_, shape), script.temporary(type_, shape),
            script.temporary(type_, shape)};
  }

  // A dense copy, so that the layout of the bias has no say in the order of a sum.
  Window bias(Script& script, const Units& units) const {
    const Window row = script.temporary(
        type_, has_bias_ ? script.part(bias_).spec.shape : Dims{script.extents().from_end(1)});
    if (has_bias_)
      steps_.convert(script, script.part(bias_), row);
    else
      steps_.fill(script, row, 0);
    for (int i = 0; i < 2 && units.bias_factor != 1; ++i)
      steps_.multiply(script, row, units.bias_factor);
    return row;
  }

  Window distances_in(Script& script, const Units& units) const {
    const auto scaled = [&](const Window& points) {
      const Window part = script.part(points);
      if (units.point_factor == 1 || part.spec.count() == 0) return part;
      const Window copy = script.temporary(type_, part.spec.shape);
      steps_.convert(script, part, copy);
      steps_.multiply(script, copy, units.point_factor);
      return copy;
    };
    const Window x1 = scaled(x1_);
    return distances_of(script, x1, scaled(x2_));
  }

  Window distances_of(Script& script, const Window& x1, const Window& x2) const {
    const Window distances = steps_.distances(script, x1, x2, type_);
    if (call_.attribute<bool>("exclude_self")) steps_.fill_diagonal(script, distances, HUGE_VAL);
    return distances;
  }

  // A rounded cost is within the bound of the result, but weights need `exact_costs`.
  void sum_rows(Script& script, const Rows& rows, const Units& units, bool exact_costs) const {
    script.begin(Script::Sweep::kOnce);
    steps_.fill(script, rows.least, HUGE_VAL);
    steps_.fill(script, rows.low, 0);
    steps_.fill(script, rows.sum, 0);
    script.begin(Script::Sweep::kEverySlab);
    const Arena before = script.temporaries();
    const Window distances = distances_in(script, units);
    const Window biases = bias(script, units);
    const Rows slab = take_rows(script);
    steps_.reduce(script, least_cost()[type_], {distances, biases}, slab.least, units.temperature);
    if (exact_costs) {
      // The costs' excess over the least has all its digits, and is summed as a distance would be.
      Params unscaled = units.temperature;
      unscaled[0] = Param{1};
      steps_.map(script, excess_cost()[type_], {distances, biases, slab.least}, {distances},
                 units.temperature);
      steps_.fill(script, biases, 0);
      steps_.reduce(script, least_cost()[type_], {distances, biases}, slab.low, unscaled);
      steps_.reduce(script, weight_sum()[type_], {distances, biases, slab.low}, slab.sum, unscaled);
    } else {
      steps_.reduce(script, weight_sum()[type_], {distances, biases, slab.least}, slab.sum,
                    units.temperature);
    }
    steps_.map(
        script, merge_slab()[type_],
        {rows.least, rows.low, rows.sum, slab.least, exact_costs ? slab.low : rows.low, slab.sum},
        {rows.least, rows.low, rows.sum}, units.temperature);
    script.free_temporaries_since(before);
  }

  // `incoming` gets the gradient of the distances, and may be their own window.
  void weigh(Script& script, const Window& distances, const Window& incoming, const Rows& rows,
             const Units& units, bool spoils_far_rows) const {
    const Window g =
        steps_.widened(script, script.part(input_window(call_, 0, Role::kPairs).with_axis(1)));
    const Window share = script.temporary(type_, g.spec.shape);
    const Window limit = script.temporary(type_, g.spec.shape);
    steps_.map(script, row_share()[type_], {rows.least, rows.sum, g}, {share, limit},
               {Param{!spoils_far_rows           ? 0
                      : type_ == DType::kFloat64 ? 1e300
                                                 : 1e30}});
    if (has_bias_) {
      steps_.map(script, biased_incoming()[type_],
                 {distances, bias(script, units), rows.least, rows.low, share, limit}, {incoming},
                 units.temperature);
    } else {
      steps_.map(script, plain_incoming()[type_], {distances, rows.least, share, limit}, {incoming},
                 units.temperature);
    }
  }

  // Where it can be rescaled, a row whose distances all overflow gives NaN at first. That brings on
  // the retry of totals that are not finite, which weighs the row in smaller units.
  void add_gradients(Script& script, const Totals& totals) const {
    const bool can_rescale = metric_.promises.scale_degree != 0;
    const bool is_retry = totals.scaled_down && can_rescale;
    const Rows rows = take_rows(script);
    const Rows far_rows = is_retry ? take_rows(script) : rows;
    sum_rows(script, rows, near_, has_bias_);
    if (is_retry) sum_rows(script, far_rows, far_, has_bias_);
    script.begin(Script::Sweep::kEverySlab);
    const Window x1 = steps_.points(script, script.part(x1_));
    const Window x2 = steps_.points(script, script.part(x2_));
    const Window distances = distances_of(script, x1, x2);
    const Window incoming = script.temporary(type_, script.extents());
    weigh(script, distances, incoming, rows, near_, can_rescale);
    if (is_retry) {
      const Arena before = script.temporaries();
      const Window far = distances_in(script, far_);
      weigh(script, far, far, far_rows, far_, false);
      steps_.map(script, choose_far()[type_], {rows.least, far, incoming}, {incoming});
      script.free_temporaries_since(before);
    }
    if (metric_.gradient == BoundMetric::Gradient::kGiven && x1.spec.count() != 0) {
      const auto parts = steps_.gradients(script, incoming, x1, x2, distances, totals);
      for (size_t i = 0; i < parts.size(); ++i) add_to(steps_, script, totals.of[i], parts[i]);
    }
    if (totals.scaled_down) steps_.multiply(script, incoming, kRetryScale);
    add_to(steps_, script, totals.of[2], incoming);
  }

  const Call& call_;
  BoundMetric metric_;
  Dims shape_;
  Window x1_;
  Window x2_;
  bool has_bias_;
  Window bias_;
  PairSteps steps_;
  DType type_;
  Units near_;
  Units far_;
  std::unique_ptr<Slabs> slabs_;
};

void check_forward(const Call& call) {
  metric_of(call);
  checked_pairs(call, 0);
}

Planned plan_forward(const Call& call) {
  Planned folded = folded_softmin(call, metric_of(call));
  return folded ? std::move(folded) : Softmin(call, 0).forward();
}

Schema backward_schema() {
  return {.inputs = {converted("grad", "P"), converted("x1", "PM"), converted("x2", "RM"),
                     converted("bias", "R", true)},
          .outputs = {"grad_x1", "grad_x2", "grad_bias"},
          .attributes = metric_attributes(
              {temperature(), flag_attribute("needs_x1", true), flag_attribute("needs_x2", true),
               flag_attribute("needs_bias", true), flag_attribute("exclude_self", false)}),
          .dtypes = kFloats,
          .shards = "P"};
}

void check_backward(const Call& call) {
  differentiable_metric_of(call);
  require_shape(call.name, "grad", call.input(0), checked_pairs(call, 1).without_last(1));
}

Planned plan_backward(const Call& call) {
  if (call.input(0).count() == 0 || call.input(2).shape.from_end(2) == 0) return plan_zeros(call);
  Planned folded = folded_softmin_backward(call, metric_of(call));
  return folded ? std::move(folded) : Softmin(call, 1).backward();
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(
    softmin,
    {.inputs = {converted("x1", "PM"), converted("x2", "RM"), converted("bias", "R", true)},
     .outputs = {"out"},
     .attributes = metric_attributes({temperature(), flag_attribute("exclude_self", false)}),
     .dtypes = kFloats,
     .output_cores = {"P"},
     .shards = "P",
     .autocast = Schema::Autocast::kAlways},
    check_forward, keeping_integers(plan_forward));

LANEFOLD_BACKWARD(softmin_backward, backward_schema(), check_backward, plan_backward);

}  // namespace lanefold
