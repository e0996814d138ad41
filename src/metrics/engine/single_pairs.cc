#include "metrics/engine/single_pairs.h"

#include "graph/unroll.h"

namespace lanefold::detail {
namespace {

Window feature_of(Window points, int64_t feature) {
  points.offset += feature * points.spec.byte_strides.from_end(1);
  points.spec.shape = points.spec.shape.without_last(1);
  points.spec.byte_strides = points.spec.byte_strides.without_last(1);
  return points;
}

// For each feature of x1 and then of x2, as nodes of `to`.
std::vector<Id> unrolled_gradients(const MetricFormula& formula, int64_t features,
                                   graph::Graph& to) {
  graph::PairFormula pairs;
  pairs.graph = formula.graph;
  const Id incoming = pairs.graph.input(graph::kIncoming, graph::kRows | graph::kColumns);
  const auto is_point = [](int source) { return source == graph::kX1 || source == graph::kX2; };
  const auto shares =
      graph::pull(pairs.graph, {{formula.distance, incoming}}, is_point, graph::kFeatures);
  graph::Unroller unroller(pairs, to);
  std::vector<Id> totals(2 * features, to.constant(0));
  for (const auto& [id, gradient] : shares) {
    const graph::Node input = pairs.graph[id];
    for (int64_t i = 0; i < (input.has(graph::kFeatures) ? input.span.length : 1); ++i) {
      Id& total = totals[(input.payload == graph::kX2 ? features : 0) + input.span.start +
                         (i * input.span.step)];
      total = to.apply(Opcode::kAdd, {total, unroller.at(gradient, i)});
    }
  }
  return totals;
}

}  // namespace

bool maps_single_pairs(const MetricFormula& formula, int64_t features, DType computed) {
  const auto is_plain = [&](Id id) { return formula.graph[id].op < Opcode::kIntegerSum; };
  return features > 0 && (2 * features) + 1 + 3 <= kMaxOperands && formula.type == computed &&
         !formula.keeps_integers &&
         std::ranges::all_of(formula.graph.below({formula.distance}), is_plain) &&
         graph::unrolled_size(formula.graph, {formula.distance}) < 2000;
}

std::array<Window, 2> single_pair_gradients(const Steps& steps, Script& script,
                                            const MetricFormula& formula, const Window& incoming,
                                            const std::array<Window, 2>& points,
                                            std::array<bool, 2> needed) {
  const int64_t features = points[0].spec.shape.from_end(1);
  graph::Graph graph;
  const std::vector<Id> gradients = unrolled_gradients(formula, features, graph);
  std::vector<Id> inputs = {graph.input(graph::kIncoming, graph::kRows | graph::kColumns)};
  std::vector<Window> read = {incoming};
  std::vector<Id> results;
  std::vector<Window> written;
  std::array<Window, 2> parts;
  for (const int side : {0, 1}) {
    if (needed[side])
      parts[side] = script.temporary(formula.type, appended(incoming.spec.shape, {features}));
    for (int64_t i = 0; i < features; ++i) {
      inputs.push_back(
          graph.input(graph::kX1 + side, side == 0 ? graph::kRows : graph::kColumns, {i}));
      read.push_back(feature_of(points[side], i));
      if (!needed[side]) continue;
      results.push_back(gradients[(side * features) + i]);
      written.push_back(feature_of(parts[side], i));
    }
  }
  const int64_t room = kMaxOperands - std::ssize(inputs);
  for (const auto [first, count] : Range{0, std::ssize(results)}.pieces(room)) {
    steps.map(
        script,
        graph::extract(graph, inputs, std::span(results).subspan(first, count), formula.numbers),
        read, {written.begin() + first, written.begin() + first + count});
  }
  return parts;
}

}  // namespace lanefold::detail
