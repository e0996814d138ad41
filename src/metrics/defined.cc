// The metrics that are made from MetricRules.
#include "operator/built_in.h"

#include "metrics/pair_shapes.h"
#include "metrics/pair_steps.h"
#include "operator/checks.h"

namespace lanefold::detail {
namespace {

class DefinedMetric : public MetricFamily {
 public:
  DefinedMetric(const Schema& schema, std::vector<MetricVariant> variants)
      : MetricFamily(schema.name), dtypes_(schema.dtypes), variants_{std::move(variants)} {}

  BoundMetric bind(std::string_view op, DType dtype, const Parameters& values) const override {
    if (!dtypes_.contains(dtype))
      fail<TypeError>(op, "the metric ", name, " needs ", describe(dtypes_), ", got ", dtype);
    const MetricVariant& parts = variants_[dtype];
    BoundMetric metric{.name = name, .promises = parts.promises, .parts = &parts};
    if (!parts.whole.empty()) metric.fold = parts.whole.data();
    if (!parts.slopes_in_x.empty()) metric.gradient = BoundMetric::Gradient::kGiven;
    for (size_t i = 0; i < values.size(); ++i) metric.params[i].real = values[i];
    metric.slope_params = metric.params;
    return metric;
  }

 private:
  DTypeSet dtypes_;
  VariantList<MetricVariant> variants_;
};

}  // namespace

Operator make_operator(const Signature& signature, std::vector<MetricVariant> variants) {
  Schema schema = schema_of(signature, {variants.begin(), variants.end()});
  schema.inputs[0].core = "PM";
  schema.inputs[1].core = "RM";
  schema.output_cores = {"PR"};
  schema.metric = std::make_shared<DefinedMetric>(schema, std::move(variants));
  const auto plan = [family = schema.metric](const Call& call) {
    MetricFamily::Parameters values{};
    std::ranges::transform(params_of(call), values.begin(), &Param::real);
    return plan_matrix(call, family->bind(call.name, call.dtype, values));
  };
  return built_in(
      signature.name, std::move(schema), [](const Call& call) { pair_shape(call, 0); }, plan);
}

}  // namespace lanefold::detail
