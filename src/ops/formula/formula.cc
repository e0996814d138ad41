#include "ops/formula/formula.h"

#include "graph/text.h"
#include "operator/built_in.h"
#include "operator/steps/formulas.h"

namespace lanefold::detail {

const ReduceVariants& least_value();
const ReduceVariants& greatest_value();
const ReduceVariants& log_sum_exp();

namespace {

struct Reducer {
  std::string_view name;
  std::string_view type;
  const ReduceVariants& (*of_values)();
};

// In the order of ReducerKind.
constexpr Reducer kReducers[] = {{"sum", "Sum", summed},
                                 {"min", "Min", least_value},
                                 {"max", "Max", greatest_value},
                                 {"logsumexp", "LogSumExp", log_sum_exp}};

// `inputs` are the formula's nodes for the call's inputs. `reducer` is null for a map.
Planned plan(const Call& call, const graph::Parsed& formula, Items<Id> inputs,
             const Reducer* reducer) {
  graph::Numbers numbers;
  for (const Value& value : std::span(call.attributes).last(formula.numbers[graph::kFixed]))
    numbers[graph::kFixed].push_back(std::get<double>(value));
  const graph::Kernel kernel = graph::extract(formula.graph, inputs, formula.results, numbers);
  if (reducer == nullptr)
    return plan_map(call, call.backend->map_variant(kernel, call.dtype), kernel.params);
  const Combiner combiner{reducer->type, reducer->of_values()[compute_dtype(call.dtype)]};
  return call.backend->reduce(call.backend->reduce_variant(kernel, combiner, call.dtype),
                              reduce_geometry(call), kernel.params, nullptr);
}

}  // namespace

ReducerKind reducer_named(std::string_view op, std::string_view name) {
  const auto* const found = std::ranges::find(kReducers, name, &Reducer::name);
  if (found == std::end(kReducers))
    fail<ValueError>(op, "reduce must be sum, min, max or logsumexp, got '", name, "'");
  return static_cast<ReducerKind>(found - kReducers);
}

void add_numbers(std::string_view op, Schema& schema, int64_t count) {
  // A formula has no more numbers than nodes, and front ends allow 10,000 nodes.
  constexpr int64_t kMostNumbers = 10'000;
  if (count > kMostNumbers) fail<ValueError>(op, "it has more than ", kMostNumbers, " numbers");
  for (int64_t i = 0; i < count; ++i)
    schema.attributes.push_back({join("n", i), AttributeSchema::Kind::kReal, 0.0});
}

Operator formula_operator(std::string_view name, std::string_view text, std::string_view reducer) {
  graph::Parsed formula = graph::parse(text, false);
  const bool reduces = !reducer.empty();
  const Reducer* const found =
      reduces ? &kReducers[static_cast<int>(reducer_named(name, reducer))] : nullptr;
  if (reduces && formula.results.size() != 1)
    fail<ValueError>(name, "a reduction's formula must give one value, got ",
                     formula.results.size());
  if (const int64_t arrays = formula.inputs + std::ssize(formula.results); arrays > kMaxOperands) {
    fail<ValueError>(name, "a formula reads and writes at most ", kMaxOperands, " arrays, got ",
                     arrays, "; captured arrays count, and so does each order of a derivative");
  }

  Schema schema{.inputs = {}, .outputs = {}, .attributes = {}, .dtypes = kFloats};
  std::vector<Id> inputs;
  for (int i = 0; i < formula.inputs; ++i) {
    schema.inputs.push_back({join("x", i)});
    inputs.push_back(formula.graph.input(graph::kX1 + i, graph::kRows));
  }
  for (size_t i = 0; i < formula.results.size(); ++i)
    schema.outputs.push_back(formula.results.size() == 1 ? "out" : join("out", i));
  if (reduces) {
    schema.attributes = reduction_attributes();
    schema.reduces = Schema::Reduces::kOtherwise;
  }
  add_numbers(name, schema, formula.numbers[graph::kFixed]);
  return built_in(std::string(name).c_str(), std::move(schema), nullptr,
                  [formula = std::move(formula), inputs, found](const Call& call) {
                    return plan(call, formula, inputs, found);
                  });
}

}  // namespace lanefold::detail
