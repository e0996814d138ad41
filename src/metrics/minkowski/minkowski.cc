#include "metrics/minkowski/minkowski.h"

#include <cmath>
#include <numbers>

#include "core/message.h"
#include "lanefold/detail/core/made_once.h"
#include "metrics/metric.h"

namespace lanefold::detail {
namespace {

// In the order of Norms. Those up to kWhole6 are numbered by their p.
enum NormIndex : uint8_t {
  kL0,
  kL1,
  kL2,
  kWhole6 = 6,
  kMax,
  kBelowTwo,
  kAboveTwo,
  kSeries,
  kChord
};
constexpr std::string_view kNames[] = {"l0",     "l1",   "l2",     "whole3", "whole4", "whole5",
                                       "whole6", "linf", "below2", "above2", "series"};

int norm_for(double p) {
  if (p <= int{kWhole6} && p == std::floor(p)) return static_cast<int>(p);
  if (p > 1 && p < 6) return kSeries;
  return std::isinf(p) ? kMax : p < 2 ? kBelowTwo : kAboveTwo;
}

double leading_digits(double value, bool is_double) {
  const int digits = is_double ? 32 : 12;
  int exponent = 0;
  const double mantissa = std::frexp(value, &exponent);
  return std::ldexp(std::trunc(std::ldexp(mantissa, digits)), exponent - digits);
}

// A Power, as norms.h describes it.
void set_power(Param* to, double high, double low, double offset = 0) {
  std::ranges::copy(std::array{Param{high}, Param{low}, Param{high + low}, Param{offset}}, to);
}

// A Series, as series_norm.h describes it, by interpolation at Chebyshev's nodes.
void set_series(Param* to, double p, bool is_double) {
  const int count = is_double ? 15 : 6;
  double nodes[kMaxKernelParams];
  double c[kMaxKernelParams];
  for (int i = 0; i < count; ++i) {
    nodes[i] = (1 - std::cos(std::numbers::pi * (i + 0.5) / count)) / 2;
    c[i] = std::expm1(p * std::log1p(nodes[i])) / nodes[i];
  }
  // Newton's divided differences, which are then multiplied out.
  for (int order = 1; order < count; ++order) {
    for (int i = count - 1; i >= order; --i)
      c[i] = (c[i] - c[i - 1]) / (nodes[i] - nodes[i - order]);
  }
  for (int first = count - 2; first >= 0; --first) {
    for (int i = first; i + 1 < count; ++i) c[i] -= nodes[first] * c[i + 1];
  }
  for (int i = 0; i < count; ++i) to[i] = Param{c[i]};
}

void set_powers(BoundMetric& metric, double p, bool is_double) {
  const double high = leading_digits(p, is_double);
  const double smallest = is_double ? std::max(std::exp2(-1021 / p), 0x1p-1074)
                                    : std::max(std::exp2(-125 / p), 0x1p-149);
  set_power(metric.params.data(), high, p - high, smallest);
  const double finish = leading_digits(metric.root ? 1 / p : p / 2, is_double);
  set_power(&metric.params[4], finish,
            metric.root ? std::fma(-finish, p, 1) / p : (p / 2) - finish);
  const double slope = leading_digits(p - 1, is_double);
  set_power(metric.slope_params.data(), slope, p - (slope + 1), metric.root ? 0 : std::log2(p));
}

struct Minkowski : MetricFamily {
  using MetricFamily::MetricFamily;
  BoundMetric bind(std::string_view op, const Points& points,
                   const Parameters& values) const override {
    return p_norm(op, values[0], values[1] != 0, points);
  }
};

const MetricFamily* family() {
  return made_once([] { return std::make_shared<Minkowski>("minkowski"); }).get();
}

}  // namespace

BoundMetric p_norm(std::string_view op, double p, bool root, DType dtype) {
  if (!(p >= 0)) fail<ValueError>(op, "p must be 0 or more, got ", p);
  const bool is_double = dtype == DType::kFloat64;
  const int norm = norm_for(p);
  const bool has_root = norm != kL0 && norm != kL1 && norm != kMax;
  const double given = p;
  // Past these limits nothing changes in the compute type, but p times an exponent would overflow.
  const double limit = is_double ? 1e300 : 1e30;
  p = std::clamp(p, 1 / limit, limit);
  root = root && has_root;
  const auto& slopes = is_double ? float64_slopes() : float32_slopes();
  BoundMetric metric{
      .name = kNames[norm],
      .fold = &(is_double ? float64_folds() : float32_folds()).all[norm],
      .slope =
          norm == kL0 ? nullptr : &slopes.all[(norm == kSeries && !root ? kBelowTwo : norm) - 1],
      .root = root,
      .promises = {.symmetric = true,
                   .root_degree = root ? p : 1,
                   .scale_degree = root || norm == kMax ? 1 : p,
                   .of_differences = true,
                   .lifts_tiny_points = norm == kL1 || (has_root && p >= 2),
                   .scales_by_power_of_two = norm == kL2},
      .gradient = norm == kL0 ? BoundMetric::Gradient::kZero : BoundMetric::Gradient::kGiven,
      .is_never_negative = true,
      .p = given};
  set_powers(metric, p, is_double);
  if (norm == kSeries) {
    set_series(&metric.params[8], p, is_double);
    set_series(&metric.slope_params[4], p - 1, is_double);
  }
  return metric;
}

BoundMetric p_norm(std::string_view op, double p, bool root, const Points& points) {
  BoundMetric compiled = p_norm(op, p, root, points.dtype);
  if (!points.keeps_integers) return compiled;
  BoundMetric written =
      make_metric("p_norm", {{{}, {p, root ? 1.0 : 0}}}).choice().family->bind(op, points, {});
  written.name = compiled.name;
  written.gradient = compiled.gradient;
  return written;
}

BoundMetric half_squared_chord(DType dtype) {
  return {.name = "chord",
          .fold = &(dtype == DType::kFloat64 ? float64_folds() : float32_folds()).all[kChord],
          .promises = {.symmetric = true}};
}

std::vector<Metric> named_norms() {
  const auto named = [](std::string_view name, double p, double root = 1) {
    return Metric(MetricChoice{name, family(), {p, root}});
  };
  return {Metric(MetricChoice{"minkowski"}),
          named("euclidean", 2),
          named("l2", 2),
          named("sqeuclidean", 2, 0),
          named("cityblock", 1),
          named("manhattan", 1),
          named("l1", 1),
          named("chebyshev", HUGE_VAL)};
}

Metric norm_metric(double p, bool root) {
  p_norm("minkowski", p, root, DType::kFloat64);
  return Metric(MetricChoice{"minkowski", family(), {p, root ? 1.0 : 0}});
}

bool is_p_norm(const Metric& metric) { return metric.choice().family == family(); }

}  // namespace lanefold::detail
