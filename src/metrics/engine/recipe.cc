#include "metrics/engine/recipe.h"

#include "graph/text.h"

namespace lanefold::detail {
namespace {

using graph::kFeatures;

// Each order doubles the rows, so higher ones could not be held anyway.
constexpr int kHighestOrder = 16;

void differentiate(MetricFormula& formula, int64_t features, int64_t parameters) {
  graph::Graph& graph = formula.graph;
  formula.distance = graph::push(graph, {formula.distance}, [&](Id id) {
    graph::Node leaf = graph[id];
    if (leaf.payload == graph::kFixed) return kAbsent;
    leaf.span.start += leaf.payload == graph::kParameters ? parameters : features;
    return graph.like(leaf, leaf.operands);
  })[0];
}

class WrittenMetric : public MetricFamily {
 public:
  using Write = std::function<Term(Pair&)>;

  WrittenMetric(std::string_view called, Write write, graph::Numbers numbers, int order,
                bool only_counts)
      : MetricFamily(called, std::ssize(numbers[graph::kParameters]), only_counts),
        write_(std::move(write)),
        numbers_(std::move(numbers)),
        order_(order) {}

  bool is_built_in() const override { return order_ == 0; }

  BoundMetric bind(std::string_view op, const Points& points,
                   const Parameters& /*values*/) const override {
    auto formula = std::make_shared<MetricFormula>();
    formula->numbers = numbers_;
    Points plain = points;
    formula->keeps_integers = points.keeps_integers;
    // The rest of a long integer has no tangent, so derivatives leave the rests out.
    plain.keeps_integers = points.keeps_integers && order_ == 0;
    formula->type = points.keeps_integers ? DType::kFloat64 : compute_dtype(points.dtype);
    plain.features >>= order_;
    if (plain.features << order_ != points.features)
      fail<ValueError>(op, "rows of length ", points.features, " cannot hold ", order_,
                       " orders of tangents");
    Pair pair(op, plain, *formula, parameter_count >> order_);
    formula->distance = (counts ? held(write_(pair)) : write_(pair)).id();
    for (int done = 0; done < order_; ++done)
      differentiate(*formula, plain.features << done, parameter_count >> (order_ - done));
    if (order_ != 0) {
      formula->embedding.reset();
      formula->unit_row = kAbsent;
    }
    const bool is_never_negative = formula->is_never_negative && order_ == 0;
    const FoldVariant* const fold = order_ == 0 && !points.keeps_integers ? formula->fold : nullptr;
    return {.name = name,
            .fold = fold,
            .gradient = counts ? BoundMetric::Gradient::kZero : BoundMetric::Gradient::kGiven,
            .formula = std::move(formula),
            .is_never_negative = is_never_negative};
  }

 private:
  Write write_;
  graph::Numbers numbers_;
  int order_;
};

size_t plain_count(std::string_view name, const graph::Numbers& numbers, int order) {
  const size_t count = numbers[graph::kParameters].size();
  if (order < 0 || order > kHighestOrder || count % (size_t{1} << order) != 0)
    fail<ValueError>(name, count, " parameters cannot hold ", order, " orders of tangents");
  return count >> order;
}

}  // namespace

Pair::Pair(std::string_view op_name, const Points& given, MetricFormula& formula,
           int64_t parameter_count)
    : op(op_name),
      points(given),
      u(formula.graph, formula.graph.input(graph::kX1, graph::kRows | kFeatures, {0, 1, features})),
      v(formula.graph,
        formula.graph.input(graph::kX2, graph::kColumns | kFeatures, {0, 1, features})),
      formula_(formula),
      parameter_count_(parameter_count) {}

Term Pair::parameters(std::string_view name) const {
  if (parameter_count_ != features)
    fail<ValueError>(op, name, " must have the shape of a row, ", Dims{features}, ", got ",
                     Dims{parameter_count_});
  return {formula_.graph, formula_.graph.input(graph::kParameters, kFeatures, {0, 1, features})};
}

Term Pair::parameter(int64_t index) const {
  return {formula_.graph, formula_.graph.input(graph::kParameters, 0, {index})};
}

Term Pair::with_rest(Term row, graph::Source side, Term factor) const {
  if (!points.keeps_integers || !has_rest(points.stored.at(side - graph::kX1))) return row;
  graph::Graph& graph = formula_.graph;
  const graph::AxisMask axes = graph[(side == graph::kX1 ? u : v).id()].axes;
  return row + held(factor * Term(graph, graph.input(rest_of(side), axes, {0, 1, features})));
}

void Pair::promise(Embedding embedding) {
  formula_.embedding =
      points.keeps_integers ? of_rounded_rows(std::move(embedding), points) : std::move(embedding);
}

Term Pair::number(double value) { return row_of({value})[0]; }

Term Pair::row_of(const std::vector<double>& numbers) {
  std::vector<double>& fixed = formula_.numbers[graph::kFixed];
  const graph::Span span{std::ssize(fixed), 1, std::ssize(numbers)};
  fixed.insert(fixed.end(), numbers.begin(), numbers.end());
  return {formula_.graph, formula_.graph.input(graph::kFixed, kFeatures, span)};
}

Term Pair::transformed(graph::Source list, Term row) const {
  graph::Node model{{.op = Opcode::kTransform, .payload = list}};
  model.span = {0, 1, features};
  return {formula_.graph, formula_.graph.like(model, {row.id()})};
}

Metric metric_from(const Recipe& recipe, graph::Numbers numbers, int order) {
  const size_t count = plain_count(recipe.name, numbers, order);
  if (recipe.prepare != nullptr)
    recipe.prepare(recipe.name, std::span(numbers[graph::kParameters]).first(count),
                   numbers[graph::kFixed]);
  else if (count != 0)
    fail<ValueError>(recipe.name, "it takes no values, got ", count);
  return Metric(std::make_shared<WrittenMetric>(recipe.name, recipe.write, std::move(numbers),
                                                order, recipe.counts));
}

Metric metric_from_text(std::string_view text, graph::Numbers numbers, int order) {
  graph::Parsed parsed = graph::parse(text, true);
  const std::array<int64_t, 2> counts = {
      static_cast<int64_t>(plain_count("formula", numbers, order)),
      std::ssize(numbers[graph::kFixed])};
  if (parsed.numbers != counts)
    fail<ValueError>("formula", "it got other numbers than its text lists");
  auto write = [parsed = std::move(parsed)](Pair& pair) {
    if (pair.features != parsed.inputs)
      fail<ValueError>(pair.op, "the formula is for rows of shape ", Dims{parsed.inputs}, ", got ",
                       Dims{pair.features});
    if (parsed.is_wide) pair.widen();
    pair.formula().graph = parsed.graph;
    pair.formula().is_never_negative = false;
    return Term(pair.formula().graph, parsed.results[0]);
  };
  return Metric(std::make_shared<WrittenMetric>("formula", std::move(write), std::move(numbers),
                                                order, false));
}

}  // namespace lanefold::detail
