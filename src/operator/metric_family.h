#pragma once

#include "lanefold/detail/ops/operator.h"
#include "schedule/bound_metric.h"

namespace lanefold::detail {

/// The two sets of rows in one call.
struct Points {
  /// The call's, and those in which the two are stored.
  DType dtype;
  std::array<DType, 2> stored;
  int64_t features;
  /// As in Call.
  bool keeps_integers = false;
};

/// A metric before its dtype and the values of its parameters are known.
class MetricFamily : public std::enable_shared_from_this<MetricFamily> {
 public:
  using Parameters = decltype(MetricChoice::parameters);

  explicit MetricFamily(std::string_view called, int64_t parameters = 0, bool only_counts = false)
      : name(called), parameter_count(parameters), counts(only_counts) {}
  virtual ~MetricFamily() = default;
  /// Throws, in the name of `op`, for rows or a value that it does not take.
  virtual BoundMetric bind(std::string_view op, const Points& points,
                           const Parameters& values) const = 0;
  /// Whether it is what lanefold means by its name.
  virtual bool is_built_in() const { return false; }

  const std::string name;
  /// Of those that have a gradient.
  const int64_t parameter_count;
  /// Whether it only counts features, so that bools and integers need no dtype to be converted to.
  const bool counts;
};

/// That of the call's metric, or null if it has none.
inline const MetricFamily* family_of(const Call& call) {
  for (const Value& value : call.attributes) {
    if (const auto* const metric = std::get_if<Metric>(&value)) return metric->choice().family;
  }
  return nullptr;
}

}  // namespace lanefold::detail
