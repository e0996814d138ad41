#pragma once

#include "lanefold/ops/metric.h"
#include "schedule/bound_metric.h"

namespace lanefold::detail {

/// A metric before its dtype and the values of its parameters are known.
class MetricFamily : public std::enable_shared_from_this<MetricFamily> {
 public:
  using Parameters = decltype(MetricChoice::parameters);

  explicit MetricFamily(std::string_view called) : name(called) {}
  virtual ~MetricFamily() = default;
  /// Throws, in the name of `op`, for a dtype or a value that it does not take.
  virtual BoundMetric bind(std::string_view op, DType dtype, const Parameters& values) const = 0;

  const std::string name;
};

}  // namespace lanefold::detail
