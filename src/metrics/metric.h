// From a call's attributes to its metric.
#pragma once

#include "operator/built_in.h"
#include "operator/metric_family.h"

namespace lanefold::detail {

/// p and root, the others, and then metric.
std::vector<AttributeSchema> metric_attributes(Items<AttributeSchema> others = {});

/// From a one-line call's options to its operator's attributes, after `values`.
std::vector<Attribute> attributes_from(const auto& options, std::vector<Attribute> values = {}) {
  values.insert(values.end(), {{"p", options.p}, {"root", options.root}});
  if (options.metric) values.push_back({"metric", *options.metric});
  if constexpr (requires { options.method; })
    values.push_back({"method", static_cast<int64_t>(options.method)});
  if constexpr (requires { options.exclude_self; })
    values.push_back({"exclude_self", options.exclude_self});
  return values;
}

/// Throws ValueError if they are not rows.
Points points_of(const Call& call);

/// Throws for a bad choice. `p`, if given, stands in for that attribute.
BoundMetric metric_of(const Call& call, std::optional<double> p = {});
/// The same for a backward call, which also needs the metric's slopes.
BoundMetric differentiable_metric_of(const Call& call, std::optional<double> p = {});

/// A built-in metric by its name, or a formula by its text. `numbers` are its values and its
/// settings, which are p and root where it takes those. `metric_from` says what `order` means.
Metric make_metric(std::string_view description, graph::Numbers numbers, int order = 0);

/// Every built-in one that needs no values.
std::span<const Metric> named_metrics();
/// Throws ValueError, in the name of `op`, for an unknown name.
Metric find_metric(std::string_view op, std::string_view name);

}  // namespace lanefold::detail
