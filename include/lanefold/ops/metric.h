#pragma once

#include <array>
#include <string_view>

#include "lanefold/core/items.h"
#include "lanefold/core/limits.h"
#include "lanefold/core/macros.h"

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

  std::string_view name() const { return choice_.name; }
  const detail::MetricChoice& choice() const { return choice_; }
  bool operator==(const Metric&) const = default;

 private:
  detail::MetricChoice choice_;
};

}  // namespace lanefold
