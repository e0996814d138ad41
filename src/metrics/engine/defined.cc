// The metrics that are made from MetricRules.
#include "operator/built_in.h"

#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"
#include "metrics/engine/recipe.h"
#include "operator/checks.h"

namespace lanefold::detail {
namespace {

// Whether every operation of the rules is one that a graph has.
bool is_recorded(const MetricVariant& rules) {
  const auto is_known = [](const Code* code) {
    return std::ranges::count(code->instructions, Opcode::kNone, &Instruction::op) == 0;
  };
  return rules.reduction != Opcode::kNone &&
         std::ranges::all_of(
             std::array{&rules.terms, &rules.finish, &rules.row_term, &rules.prepare}, is_known);
}

Id formula_of(const MetricVariant& rules, Pair& pair, const MetricFamily::Parameters& values) {
  graph::Graph& graph = pair.formula().graph;
  const auto parameters = graph::mapped(values, [&](double one) { return pair.number(one).id(); });
  const auto call = [&](const Code& code, std::vector<Id> arguments) {
    arguments.insert(arguments.end(), parameters.begin(), parameters.end());
    return graph.splice_each(code, {arguments})[0];
  };
  const auto prepared = [&](Id row) {
    if (rules.prepare.results.empty()) return row;
    const Id sum =
        graph.reduce(Opcode::kSum, graph::kFeatures, call(rules.row_term, {row})[0], pair.features);
    return call(rules.prepare, {row, sum})[0];
  };
  std::vector<Id> sums = call(rules.terms, {prepared(pair.u.id()), prepared(pair.v.id())});
  for (Id& sum : sums) sum = graph.reduce(rules.reduction, graph::kFeatures, sum, pair.features);
  return rules.finish.results.empty() ? sums[0] : call(rules.finish, sums)[0];
}

class DefinedMetric : public MetricFamily {
 public:
  DefinedMetric(const Schema& schema, std::vector<MetricVariant> variants)
      : MetricFamily(schema.name), dtypes_(schema.dtypes), variants_{std::move(variants)} {
    for (const MetricVariant& rules : variants_.all) {
      if (!rules.whole && !is_recorded(rules))
        fail<TypeError>(name,
                        "a metric that has several sums or prepares rows cannot cast, or compute "
                        "with integers");
    }
  }

  BoundMetric bind(std::string_view op, const Points& points,
                   const Parameters& values) const override {
    if (!dtypes_.contains(points.dtype))
      fail<TypeError>(op, "the metric ", name, " needs ", describe(dtypes_), ", got ",
                      points.dtype);
    const MetricVariant& rules = variants_[points.dtype];
    BoundMetric metric{
        .name = name, .fold = rules.whole ? &*rules.whole : nullptr, .promises = rules.promises};
    for (size_t i = 0; i < values.size(); ++i) metric.params[i].real = values[i];
    if (!is_recorded(rules)) return metric;
    auto formula = std::make_shared<MetricFormula>();
    formula->type = compute_dtype(points.dtype);
    Pair pair(op, points, *formula, 0);
    formula->distance = formula_of(rules, pair, values);
    if (graph::is_differentiable(formula->graph, formula->distance))
      metric.gradient = BoundMetric::Gradient::kGiven;
    metric.formula = std::move(formula);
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
    const Params params = params_of(call);
    for (size_t i = 0; i < values.size(); ++i) values[i] = params[i].real;
    return plan_matrix(call, family->bind(call.name, points_of(call), values));
  };
  return built_in(
      signature.name, std::move(schema), [](const Call& call) { pair_shape(call, 0); }, plan);
}

}  // namespace lanefold::detail
