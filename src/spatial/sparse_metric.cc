#include "spatial/sparse_metric.h"

#include "lanefold/detail/core/long_sum.h"

namespace lanefold::detail::spatial {
namespace {

using MetricRow = SparseMetric::Row;

class CarefulSum {
 public:
  void add(double term) { add_compensated(high_, low_, term); }
  double value() const { return std::isfinite(high_) ? high_ + low_ : high_; }

 private:
  double high_ = 0;
  double low_ = 0;
};

// Calls `visit(u's value, v's value)` for each column that either has.
void each_column(const MetricRow& u, const MetricRow& v, auto visit) {
  for (int64_t i = 0, j = 0; i < u.size() || j < v.size();) {
    const int64_t a = i < u.size() ? u.columns[i] : INT64_MAX;
    const int64_t b = j < v.size() ? v.columns[j] : INT64_MAX;
    visit(a <= b ? u.values[i] : 0, b <= a ? v.values[j] : 0);
    i += a <= b ? 1 : 0;
    j += b <= a ? 1 : 0;
  }
}

double sum_over_columns(const MetricRow& u, const MetricRow& v, auto term) {
  CarefulSum sum;
  each_column(u, v, [&](double a, double b) { sum.add(term(a, b)); });
  return sum.value();
}

// NaN stays.
double larger(double largest, double value) {
  return std::abs(value) > largest || std::isnan(value) ? std::abs(value) : largest;
}

}  // namespace

SparseMetric::Summary SparseMetric::summary_of(SparseRow row) const {
  if (kind == Kind::kHamming || kind == Kind::kCounts) return {static_cast<double>(row.size())};
  double largest = 0;
  for (const double value : row.entries()) largest = larger(largest, value);
  if (!std::isfinite(largest) || (kind == Kind::kCosine && largest == 0)) return {NAN};
  if (kind == Kind::kLargest) return {largest};
  const double unit =
      kind == Kind::kCosine ? std::ldexp(1.0, std::min(-std::ilogb(largest), 1000)) : 1;
  CarefulSum sum;
  for (const double value : row.entries()) sum.add(power(value * unit));
  if (kind == Kind::kCosine) return {1, unit, 1 / std::sqrt(sum.value())};
  return {sum.value()};
}

// The differences are divided by the largest, so that no power leaves the range.
double SparseMetric::whole_norm(const Row& u, const Row& v) const {
  double largest = 0;
  each_column(u, v, [&](double a, double b) { largest = larger(largest, a - b); });
  if (kind == Kind::kLargest || std::isnan(largest)) return largest;
  if (p == 0 || p == 1 || !root)
    return sum_over_columns(u, v, [&](double a, double b) { return power(a - b); });
  if (largest == 0 || largest == HUGE_VAL) return largest;
  // Below p = 1 no power overflows, and a quotient that underflows could still matter.
  const double unit = p < 1 ? 1 : largest;
  return unit *
         rooted(sum_over_columns(u, v, [&](double a, double b) { return power((a - b) / unit); }));
}

double SparseMetric::measured_whole(const Row& u, const Row& v) const {
  if (kind == Kind::kCosine) {
    if (std::isnan(u.summary.own + v.summary.own)) return NAN;
    const double squares = sum_over_columns(u, v, [&](double a, double b) {
      return power((a * u.summary.unit * u.summary.factor) -
                   (b * v.summary.unit * v.summary.factor));
    });
    return std::min(squares / 2, 2.0);
  }
  if (kind != Kind::kInner) return whole_norm(u, v);
  const double plain = sum_over_columns(u, v, [](double a, double b) { return a * b; });
  if (std::isfinite(plain) || std::isnan(u.summary.own + v.summary.own)) return 0 - plain;
  constexpr double kUnit = 0x1p540;
  return 0 - (sum_over_columns(u, v, [](double a, double b) { return a / kUnit * (b / kUnit); }) *
              kUnit * kUnit);
}

double SparseMetric::distance(const Row& u, const Row& v, double sum) const {
  if (is_long(u) && is_long(v)) return measured_whole(u, v);
  const std::optional<double> found =
      with_kind([&]<Kind kKind>() { return from_sum<kKind>(sum, u.summary.own, v.summary.own); });
  return found ? *found : measured_whole(u, v);
}

}  // namespace lanefold::detail::spatial
