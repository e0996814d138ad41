#include "metrics/metric.h"

#include "metrics/minkowski/minkowski.h"
#include "operator/checks.h"

namespace lanefold {

Metric::Metric(std::string_view name) : Metric(detail::find_metric("Metric", name)) {}

Metric::Metric(const Operator& op) : Metric(op, {}) {}

Metric::Metric(const Operator& op, Items<Attribute> parameters)
    : choice_{{}, op.schema().metric.get()} {
  if (choice_.family == nullptr)
    detail::fail<TypeError>("Metric", op.schema().name,
                            " was not made by pairwise, so it is no metric");
  choice_.name = choice_.family->name;
  std::ranges::transform(detail::checked_attributes(op.schema(), parameters),
                         choice_.parameters.begin(), [](const Value& value) {
                           const auto* const whole = std::get_if<int64_t>(&value);
                           return whole != nullptr ? static_cast<double>(*whole)
                                                   : std::get<double>(value);
                         });
}

namespace detail {

std::vector<AttributeSchema> metric_attributes(Items<AttributeSchema> others) {
  using Kind = AttributeSchema::Kind;
  std::vector<AttributeSchema> all = {{"p", Kind::kReal, 2.0}, flag_attribute("root", true)};
  all.insert(all.end(), others.begin(), others.end());
  all.push_back({"metric", Kind::kOptionalMetric, {}});
  return all;
}

BoundMetric metric_of(const Call& call, std::optional<double> p) {
  if (!p) p = call.attribute<double>("p");
  const bool root = call.attribute<bool>("root");
  const auto* const metric = std::get_if<Metric>(&call.value("metric"));
  if (metric == nullptr || metric->choice().family == nullptr)
    return p_norm(call.name, *p, root, call.dtype);
  if (p != 2 || !root) {
    fail<ValueError>(call.name, "p and root describe the p-norm, and must keep their defaults ",
                     "beside the metric ", metric->name());
  }
  return metric->choice().family->bind(call.name, call.dtype, metric->choice().parameters);
}

BoundMetric differentiable_metric_of(const Call& call, std::optional<double> p) {
  const BoundMetric metric = metric_of(call, p);
  if (metric.gradient == BoundMetric::Gradient::kUnknown)
    fail<ValueError>(call.name, "the metric ", metric.name,
                     " has no slopes, so it has no gradient");
  return metric;
}

std::span<const Metric> named_metrics() {
  return made_once([] {
    std::vector<Metric> all = named_norms();
    for (const Operator* op : registered(Listing::kMetric)) all.emplace_back(*op);
    std::ranges::sort(all, {}, &Metric::name);
    return all;
  });
}

Metric find_metric(std::string_view op, std::string_view name) {
  const auto found = std::ranges::find(named_metrics(), name, &Metric::name);
  if (found != named_metrics().end()) return *found;
  std::string known;
  for (const Metric& metric : named_metrics()) known += join(metric.name(), ", ");
  fail<ValueError>(op, "metric must be one of ", known, "got '", name, "'");
}

}  // namespace detail
}  // namespace lanefold
