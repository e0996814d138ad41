#include "ops/pair_reduce/pair_reduce.h"

#include "graph/text.h"
#include "graph/text_reader.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/staged_metric.h"
#include "metrics/metric.h"

namespace lanefold::detail {
namespace {

using graph::NamedCall;
using graph::Side;
using graph::Term;
constexpr auto require = graph::TextReader::require;

// Two operands of a fold are left for its results.
constexpr size_t kMostArrays = kMaxOperands - 2;
// Among the attributes.
constexpr size_t kFirstNumber = 3;

// Copies a metric into the calling formula, with the call's rows in the places of u, v and the
// parameters. Without `numbers`, the metric reads the calling formula's numbers.
Term spliced(const graph::Graph& metric, Id distance, const NamedCall& call,
             const std::vector<double>* numbers) {
  graph::Graph& graph = call.rows[0].graph();
  const auto replace = [&](Id id) {
    const graph::Node node = metric[id];
    require(node.op < Opcode::kIntegerSum);
    if (node.op != Opcode::kInput) return kAbsent;
    if (node.payload == graph::kFixed) {
      require(!node.has(graph::kFeatures));
      return numbers != nullptr ? graph.constant(numbers->at(node.span.start))
                                : graph.input(graph::kFixed, 0, node.span);
    }
    const size_t row = node.payload == graph::kParameters ? 2 : node.payload - graph::kX1;
    require(row < call.rows.size());
    return graph.slice(call.rows[row].id(), node.span, node.has(graph::kFeatures));
  };
  return {graph, graph.copy(metric, {distance}, replace)[0]};
}

Term called(const NamedCall& call, DType dtype) {
  const int64_t features = call.lengths[0];
  require(call.lengths[1] == features);
  if (const auto* const kernel = std::ranges::find(kKernelNames, call.description);
      kernel != std::end(kKernelNames)) {
    require(call.rows.size() == 4 && call.lengths[2] == call.lengths[3] &&
            (call.lengths[2] == 1 || call.lengths[2] == features));
    const auto scale = [&](int i) { return call.lengths[i] == 1 ? call.rows[i][0] : call.rows[i]; };
    return kernel_entry(static_cast<KernelFunction>(kernel - kKernelNames), call.rows[0],
                        call.rows[1], scale(2), scale(3));
  }
  if (call.description.find(' ') != std::string::npos) {
    const graph::Parsed parsed = graph::parse(call.description, true);
    require(parsed.inputs == features &&
            parsed.numbers[graph::kParameters] == (call.rows.size() > 2 ? call.lengths[2] : 0));
    return spliced(parsed.graph, parsed.results[0], call, nullptr);
  }
  const Metric metric = make_metric(call.description, {{{}, call.settings}});
  require(metric.choice().family != nullptr);
  const BoundMetric bound = metric.choice().family->bind(
      "formula", {dtype, {dtype, dtype}, features}, metric.choice().parameters);
  require(bound.formula != nullptr);
  return spliced(bound.formula->graph, bound.formula->distance, call,
                 &bound.formula->numbers[graph::kFixed]);
}

// Gives the shape of the pairs. `widths` are the row lengths that the formula was traced with.
Dims checked_shape(const Call& call, const std::array<std::vector<int64_t>, 2>& widths) {
  std::array<int64_t, 2> counts{};
  size_t input = 0;
  for (const Side side : {graph::kRowSide, graph::kColumnSide}) {
    const size_t first = input;
    for (const int64_t width : widths[side]) {
      const std::string& name = call.schema->inputs[input].name;
      const Dims& shape = call.input(input++).shape;
      require_rows(call.name, name, shape);
      counts[side] = call.input(first).shape.from_end(2);
      if (shape.from_end(2) != counts[side]) {
        fail<ValueError>(call.name, call.schema->inputs[first].name, " and ", name,
                         " need as many rows, got shapes ", call.input(first).shape, " and ",
                         shape);
      }
      if (shape.from_end(1) != width)
        fail<ValueError>(call.name, "the formula needs ", width, " features in ", name,
                         ", got shape ", shape);
    }
  }
  if (call.attribute<bool>("exclude_self") && counts[0] != counts[1])
    fail<ValueError>(call.name, "exclude_self needs as many rows as columns, got ", counts[0],
                     " and ", counts[1]);
  sum_method_of(call);
  const Dims batch = batch_shape(call, input);
  check_clouds(call, batch);
  return countable_pairs(call.name, appended(batch, counts));
}

Schema schema_for(std::string_view name, const graph::PairFormula& formula, ReducerKind reducer) {
  const char* const core = formula.is_vector ? "PE" : "P";
  Schema schema{
      .inputs = {},
      .outputs = {"out"},
      .attributes = {flag_attribute("exclude_self", false), method_attribute(),
                     flag_attribute("insists", false)},
      .dtypes = kFloats,
      .output_cores = {core, core},
      .output_dtype = [](DType dtype, size_t i) { return i == 0 ? dtype : DType::kInt64; }};
  if (reducer == ReducerKind::kMin || reducer == ReducerKind::kMax)
    schema.outputs.emplace_back("index");
  for (const Side side : {graph::kRowSide, graph::kColumnSide}) {
    const bool is_row = side == graph::kRowSide;
    for (size_t i = 0; i < formula.widths[side].size(); ++i) {
      const std::string place = formula.widths[side].size() > 1 ? join("[", i, "]") : "";
      schema.inputs.push_back(
          converted(join(is_row ? "rows" : "columns", place).c_str(), is_row ? "PL" : "RL"));
    }
  }
  schema.inputs = with_clouds(std::move(schema.inputs));
  add_numbers(name, schema, formula.numbers);
  schema.attributes.push_back({"E", AttributeSchema::Kind::kInteger, formula.width});
  return schema;
}

Planned plan(const Call& call, const std::string& text, ReducerKind reducer) {
  // The last attribute is the result's width.
  std::vector<double> numbers;
  for (size_t i = kFirstNumber; i + 1 < call.attributes.size(); ++i)
    numbers.push_back(std::get<double>(call.attributes[i]));
  const graph::PairFormula formula = pair_formula(text, call.dtype, &numbers);
  PairArrays arrays{pairing_of(call, checked_shape(call, formula.widths)), {}, std::move(numbers)};
  for (size_t i = 0; i < first_table(call); ++i) {
    const bool is_row = i < formula.widths[graph::kRowSide].size();
    arrays.windows[is_row ? graph::kRowSide : graph::kColumnSide].push_back(
        input_window(call, i, is_row ? Role::kRowPoints : Role::kColumnPoints));
  }
  Planned sums = plan_pair_reduce(call, formula, reducer, arrays, call.attribute<bool>("insists"));
  return over_clouds(call, arrays.shape, std::move(sums), {"rows", "columns"});
}

}  // namespace

graph::PairFormula pair_formula(std::string_view text, DType dtype, std::vector<double>* numbers) {
  const auto within = [&](Term difference, Term limit, std::string_view rounding) {
    require(rounding == "any" || rounding == "float16" || rounding == "bfloat16");
    if (numbers == nullptr) return sqrt(dot(difference, difference)) <= limit;
    const DType narrow = rounding == "float16" ? DType::kFloat16 : DType::kBFloat16;
    return is_within(difference, *numbers, limit.graph()[limit.id()].span.start,
                     rounding == "any" ? dtype : narrow, dtype == DType::kFloat64);
  };
  graph::PairFormula formula = graph::parse_pairs(
      text, [dtype](const NamedCall& call) { return called(call, dtype); }, within);
  if (numbers != nullptr) formula.numbers = std::ssize(*numbers);
  return formula;
}

Operator pair_operator(std::string_view name, std::string_view text, std::string_view reducer) {
  const ReducerKind chosen = reducer_named(name, reducer);
  const graph::PairFormula formula = pair_formula(text, DType::kFloat64);
  if (formula.is_vector && chosen != ReducerKind::kSum) {
    fail<ValueError>(name, "with reduce='", reducer,
                     "' f must return one number, got a vector of shape ", Dims{formula.width},
                     "; only 'sum' takes vectors");
  }
  if (const size_t arrays = formula.widths[0].size() + formula.widths[1].size();
      arrays > kMostArrays) {
    fail<ValueError>(name, "rows and columns hold at most ", kMostArrays, " arrays together, got ",
                     arrays, "; all captured arrays count as one more");
  }
  return built_in(
      std::string(name).c_str(), schema_for(name, formula, chosen),
      [widths = formula.widths](const Call& call) { checked_shape(call, widths); },
      [kept = std::string(text), chosen](const Call& call) { return plan(call, kept, chosen); });
}

}  // namespace lanefold::detail
