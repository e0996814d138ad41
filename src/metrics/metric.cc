#include "metrics/metric.h"

#include "core/threads/float_mode.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/recipe.h"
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

Metric::Metric(std::shared_ptr<const detail::MetricFamily> owned)
    : choice_{owned->name, owned.get()}, owner_(std::move(owned)) {}

namespace detail {
namespace {

const Recipe* find_recipe(std::string_view name) {
  const ListedRecipe* recipe = ListedRecipe::latest;
  while (recipe != nullptr && recipe->name != name) recipe = recipe->next;
  return recipe;
}

Metric from_values(std::string_view name, Items<double> values, std::vector<double> settings = {}) {
  return make_metric(name, {{{values.begin(), values.end()}, std::move(settings)}});
}

}  // namespace

std::vector<AttributeSchema> metric_attributes(Items<AttributeSchema> others) {
  using Kind = AttributeSchema::Kind;
  std::vector<AttributeSchema> all = {{"p", Kind::kReal, 2.0}, flag_attribute("root", true)};
  all.insert(all.end(), others.begin(), others.end());
  all.push_back({"metric", Kind::kOptionalMetric, {}});
  return all;
}

// Points are the inputs whose last axis is the features.
Points points_of(const Call& call) {
  std::vector<const TensorSpec*> sets;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.schema->inputs[i].core.ends_with('M')) continue;
    sets.push_back(&call.input(i));
    require_rows(call.name, call.schema->inputs[i].name, call.input(i).shape);
  }
  return {call.dtype,
          {sets.front()->dtype, sets.back()->dtype},
          sets.front()->shape.from_end(1),
          call.keeps_integers};
}

BoundMetric metric_of(const Call& call, std::optional<double> p) {
  if (!p) p = call.attribute<double>("p");
  const bool root = call.attribute<bool>("root");
  const auto* const metric = std::get_if<Metric>(&call.value("metric"));
  if (metric == nullptr || metric->choice().family == nullptr)
    return call.keeps_integers ? p_norm(call.name, *p, root, points_of(call))
                               : p_norm(call.name, *p, root, call.dtype);
  if (p != 2 || !root) {
    fail<ValueError>(call.name, "p and root describe the p-norm, and must keep their defaults ",
                     "beside the metric ", metric->name());
  }
  return metric->choice().family->bind(call.name, points_of(call), metric->choice().parameters);
}

BoundMetric differentiable_metric_of(const Call& call, std::optional<double> p) {
  const BoundMetric metric = metric_of(call, p);
  if (metric.gradient == BoundMetric::Gradient::kUnknown)
    fail<ValueError>(call.name, "the metric ", metric.name,
                     " uses an operation that has no derivative");
  return metric;
}

std::span<const Metric> named_metrics() {
  return made_once([] {
    std::vector<Metric> all = named_norms();
    for (const auto* recipe = ListedRecipe::latest; recipe != nullptr; recipe = recipe->next) {
      if (recipe->prepare == nullptr) all.push_back(metric_from(*recipe, {}, 0));
    }
    std::ranges::sort(all, {}, &Metric::name);
    return all;
  });
}

Metric find_metric(std::string_view op, std::string_view name) {
  const auto found = std::ranges::find(named_metrics(), name, &Metric::name);
  if (found != named_metrics().end()) return *found;
  if (find_recipe(name) != nullptr && !name.starts_with("weighted_"))
    fail<ValueError>(op, "the metric ", name, " needs values, so make it with metrics.", name,
                     "(...)");
  std::string known;
  for (const Metric& metric : named_metrics()) known += join(metric.name(), ", ");
  fail<ValueError>(op, "metric must be one of ", known, "got '", name, "'");
}

Metric make_metric(std::string_view description, graph::Numbers numbers, int order) {
  const DefaultFloatMode mode;
  if (description.find(' ') != std::string_view::npos)
    return metric_from_text(description, std::move(numbers), order);
  const auto& [values, settings] = numbers;
  if (description == "minkowski" && values.empty() && settings.size() == 2)
    return norm_metric(settings[0], settings[1] != 0);
  const Recipe* const recipe = find_recipe(description);
  if (recipe != nullptr) return metric_from(*recipe, std::move(numbers), order);
  const Metric norm = find_metric("metric", description);
  if (!values.empty()) fail<ValueError>(description, "it takes no values, got ", values.size());
  return norm;
}

}  // namespace detail

Metric metrics::minkowski(double p, Items<double> w, bool root) {
  return detail::from_values("minkowski", w, {p, root ? 1.0 : 0});
}

Metric metrics::seuclidean(Items<double> variances) {
  return detail::from_values("seuclidean", variances);
}

Metric metrics::mahalanobis(Items<double> inverse_covariance) {
  return detail::from_values("mahalanobis", inverse_covariance);
}

Metric metrics::periodic(Items<double> box, double p, bool root) {
  return detail::from_values("periodic", box, {p, root ? 1.0 : 0});
}

}  // namespace lanefold
