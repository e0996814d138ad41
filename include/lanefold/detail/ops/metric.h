#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "lanefold/detail/core/items.h"
#include "lanefold/detail/core/limits.h"
#include "lanefold/detail/core/macros.h"

namespace lanefold {

class Operator;
struct Attribute;

namespace detail {

class MetricFamily;

struct MetricChoice {
  std::string_view name;
  /// Null for the p-norm that a call's own attributes describe.
  const MetricFamily* family = nullptr;
  std::array<double, kMaxParams> parameters{};

  bool operator==(const MetricChoice&) const = default;
};

}  // namespace detail

/// How cdist, pdist, knn, softmin and their gradients measure a pair of rows.
class LANEFOLD_API Metric {
 public:
  /// A built-in one, such as "cityblock". Throws ValueError, and lists them, for any other name.
  Metric(std::string_view name);
  Metric(const char* name) : Metric(std::string_view(name)) {}

  /// An operator made by `pairwise`, which must last until the call has been planned. Throws
  /// TypeError for another kind of operator, and what the operator would for bad parameters.
  Metric(const Operator& op);
  Metric(const Operator& op, Items<Attribute> parameters);
  Metric(const Operator&& op) = delete;
  Metric(const Operator&& op, Items<Attribute> parameters) = delete;

  explicit Metric(const detail::MetricChoice& choice) : choice_(choice) {}
  explicit Metric(std::shared_ptr<const detail::MetricFamily> owned);

  /// There is no move, so that a Metric never names a family that it has given away.
  Metric(const Metric& other) = default;
  Metric& operator=(const Metric& other) = default;
  ~Metric() = default;

  std::string_view name() const { return choice_.name; }
  const detail::MetricChoice& choice() const { return choice_; }
  bool operator==(const Metric& other) const { return choice_ == other.choice_; }

 private:
  detail::MetricChoice choice_;
  std::shared_ptr<const detail::MetricFamily> owner_;
};

/// The metrics that are made from values, which they copy. Each throws ValueError for a bad one.
namespace metrics {

/// `w` has a weight for each feature, or is empty.
LANEFOLD_API Metric minkowski(double p = 2, Items<double> w = {}, bool root = true);
/// With the variance of each feature.
LANEFOLD_API Metric seuclidean(Items<double> variances);
/// With the inverse of the covariance matrix, row by row. It may be singular.
LANEFOLD_API Metric mahalanobis(Items<double> inverse_covariance);
/// With one side for all axes, or one for each. An infinite side leaves its axis open.
LANEFOLD_API Metric periodic(Items<double> box, double p = 2, bool root = true);

}  // namespace metrics

}  // namespace lanefold
