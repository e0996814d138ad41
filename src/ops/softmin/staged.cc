// softmin on slabs: the metric's own kernels give the distances, and take their gradients.
#include <numbers>

#include "metrics/engine/pair_steps.h"
#include "ops/softmin/soft_sums.h"
#include "ops/softmin/softmin.h"

namespace lanefold::detail {
namespace {

// Costs are scaled by 1/4, so that subtracting two cannot overflow. That loses only subnormal
// digits, which matter at the very lowest temperatures alone.
SoftRate rate_for(double t, bool is_double) {
  if (!is_double) t = std::clamp(t, 0x1p-252, 0x1p252);
  const double scale = t >= (is_double ? 0x1p-960 : 0x1p-100) ? 0.25 : 1;
  const double power = std::ldexp(1.0, -std::ilogb(t) / 2);
  return {scale, power, -std::numbers::log2e / (t * power * scale)};
}

// Weights stay the same if distances, bias and temperature are all scaled alike.
struct Units {
  SoftRate rate;
  double point_factor = 1;
  /// Applied twice, since its square may be out of range.
  double bias_factor = 1;
};

// For rows whose distances all overflow, of a metric with this `scale_degree`. These units hold the
// distances of any row whose gradient is still in range.
Units far_units(double t, double degree, bool is_double) {
  const double shift =
      std::min(is_double ? 1000.0 : 120.0, std::floor((is_double ? 1900 : 224) / degree));
  const double half = std::exp2(-shift * degree / 2);
  return {rate_for(std::max(t * half * half, std::numeric_limits<double>::min()), is_double),
          std::exp2(-shift), half};
}

class StagedSoftmin : Softmin, PairSteps {
 public:
  explicit StagedSoftmin(const Softmin& softmin)
      : Softmin(softmin), PairSteps(softmin.call, softmin.metric) {}

  Planned forward() const {
    const Window out = output_window(call, 0, Role::kPairs).with_axis(1);
    if (shape.from_end(1) == 0) {
      return plan_slabs(metric.name, shape, shape, [&](Script& script) {
        const Window infinity = script.temporary(computed_, {});
        fill(script, infinity, HUGE_VAL);
        convert(script, infinity, out);
      });
    }
    return plan_slabs(metric.name, shape, wide_slab(shape), [&](Script& script) {
      const SoftSums sums(*this, script, near_.rate);
      sums.add(costs_in(script, near_));
      convert(script, sums.finish(), script.part(out));
    });
  }

  Planned backward() const {
    SlabLimits limits = square_limits();
    limits.columns = std::max(limits.columns, shape.from_end(1) / kSlabsPerRow);
    // A slab of whole rows computes its distances once, and not twice.
    const int64_t columns = shape.from_end(1);
    if (!has_derived_gradient() && columns <= limits.points && columns * kSumBlock <= limits.pairs)
      limits = {2 * limits.pairs, 2 * limits.points, round_up(columns, kSumBlock)};
    // A larger bias lowers the result.
    const Gradient of_bias{.output = output_window(call, 2, Role::kPairs).with_axis(2),
                           .factor = -1};
    return sum_gradients(shape, choose_slab(shape, limits),
                         {{output_window(call, 0, Role::kRowPoints)},
                          {output_window(call, 1, Role::kColumnPoints)},
                          of_bias},
                         [&](Script& script, const Totals& totals) { add_slab(script, totals); });
  }

 private:
  SlabCosts costs_in(Script& script, const Units& units) const {
    const auto scaled = [&](const Window& whole) {
      Window part = script.part(whole);
      if (units.point_factor == 1 || part.spec.count() == 0) return part;
      const Window copy = script.temporary(computed_, part.spec.shape);
      convert(script, part, copy);
      multiply(script, copy, units.point_factor);
      return copy;
    };
    const Window rows = scaled(x1);
    const Window plane = distances(script, rows, scaled(x2), computed_);
    if (has_clouds() || (exclude_self && bias.is_present()))
      return {plane, masking_bias(script, units)};
    fill_skipped(script, plane, *this, HUGE_VAL);
    if (!bias.is_present()) return without_bias(*this, script, plane);
    return {plane, dense_bias(script, script.part(bias).spec.shape, units)};
  }

  // A bias for each pair. Unlike a distance, its mask holds whatever the given bias does, and tells
  // a row with no column from one whose distances all overflow.
  Window masking_bias(Script& script, const Units& units) const {
    const Window plane = dense_bias(script, script.extents(), units);
    fill_skipped(script, plane, *this, -HUGE_VAL);
    return plane;
  }

  // A dense copy keeps the layout of the bias from changing the order of a sum.
  Window dense_bias(Script& script, const Dims& extents, const Units& units) const {
    const Window dense = script.temporary(computed_, extents);
    if (!bias.is_present()) {
      fill(script, dense, 0);
      return dense;
    }
    convert(script, script.part(bias), dense);
    for (int i = 0; i < 2 && units.bias_factor != 1; ++i)
      multiply(script, dense, units.bias_factor);
    return dense;
  }

  // A row whose distances all overflow gives NaN at first, if the metric can be rescaled. That
  // starts the retry of totals that are not finite, which weighs the row in smaller units.
  void add_slab(Script& script, const Totals& totals) const {
    const double degree = metric.promises.scale_degree;
    const bool weighs_far_rows = totals.scaled_down && degree != 0;
    const Units far = weighs_far_rows ? far_units(temperature, degree, is_double()) : near_;
    const bool has_bias = bias.is_present() || has_clouds();
    const SoftSums sums(*this, script, near_.rate, has_bias);
    const SoftSums far_sums = weighs_far_rows ? SoftSums(*this, script, far.rate, has_bias) : sums;
    const Arena after_sums = script.temporaries();
    if (weighs_far_rows) far_sums.add(costs_in(script, far));
    script.free_temporaries_since(after_sums);
    SlabCosts costs = costs_in(script, near_);
    sums.add(costs);
    // Weights need the totals of whole rows. A slab that holds whole rows keeps its distances.
    if (script.extents().from_end(1) != shape.from_end(1)) {
      script.free_temporaries_since(after_sums);
      script.begin(Script::Sweep::kEverySlab);
      costs = costs_in(script, near_);
    }
    const Window g = widened(script, script.part(grad));
    const Window incoming = script.temporary(computed_, script.extents());
    sums.weigh(costs, g, incoming, degree != 0);
    if (weighs_far_rows) {
      const Arena before = script.temporaries();
      const SlabCosts far_costs = costs_in(script, far);
      far_sums.weigh(far_costs, g, far_costs.distances, false);
      sums.replace_far_rows(incoming, far_costs.distances);
      script.free_temporaries_since(before);
    }
    if (metric.gradient == BoundMetric::Gradient::kGiven && x1.spec.count() != 0)
      add_gradients(script, incoming, x1, x2, costs.distances, totals);
    if (totals.scaled_down) multiply(script, incoming, kRetryScale);
    add_to(*this, script, totals.of[2], incoming);
  }

  Units near_{rate_for(temperature, is_double())};
};

}  // namespace

Planned staged_softmin(const Softmin& softmin) { return StagedSoftmin(softmin).forward(); }

Planned staged_softmin_backward(const Softmin& softmin) {
  return StagedSoftmin(softmin).backward();
}

}  // namespace lanefold::detail
