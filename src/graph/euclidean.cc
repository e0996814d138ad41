#include "graph/euclidean.h"

#include "graph/term.h"

namespace lanefold::detail::graph {
namespace {

// A node as a small power of two times another node.
std::pair<double, Id> split_constant(const Graph& graph, Id id) {
  double factor = 1;
  const auto fits = [&](Id one) {
    int exponent = 0;
    return graph[one].op == Opcode::kConstant &&
           std::abs(std::frexp(factor * graph[one].value(), &exponent)) == 0.5 &&
           std::abs(exponent) < 8;
  };
  for (;;) {
    const Node node = graph[id];
    const auto [a, b, c, x, y] = node.operands;
    if (node.op == Opcode::kNeg) {
      factor = -factor;
      id = a;
    } else if (node.op == Opcode::kMul && (fits(a) || fits(b))) {
      id = fits(a) ? b : a;
      factor *= graph[id == a ? b : a].value();
    } else {
      return {factor, id};
    }
  }
}

}  // namespace

Id squared_distance_in(const Graph& graph, Id id) {
  const Node node = graph[id];
  if (node.op == Opcode::kSqrt) id = node.operands[0];
  if (node.op == Opcode::kMin && graph.is_constant(node.operands[1], 2)) {
    const auto [factor, rest] = split_constant(graph, node.operands[0]);
    if (factor == 0.5) id = rest;
  }
  return graph[id].op == Opcode::kSquaredDistance ? id : kAbsent;
}

Id as_euclidean_slope(Graph& graph, const Node& sum) {
  const auto [outer, term] = split_constant(graph, sum.operands[0]);
  if (graph[term].op != Opcode::kTimes) return kAbsent;
  for (const int i : {0, 1}) {
    const Node difference = graph[graph[term].operands[i]];
    const auto [inner, weights] = split_constant(graph, graph[term].operands[1 - i]);
    if (difference.op != Opcode::kSub || graph[weights].axes != (kRows | kColumns)) continue;
    const bool row_is_first = graph[difference.operands[0]].has(kRows);
    const Id row = difference.operands[row_is_first ? 0 : 1];
    const Id column = difference.operands[row_is_first ? 1 : 0];
    if (graph[row].axes != (kRows | kFeatures) || graph[column].axes != (kColumns | kFeatures))
      continue;
    const Id slope =
        graph.apply(Opcode::kSquaredDistanceSlope, {row, column, kAbsent, weights}, sum.payload);
    const double sign = row_is_first == (sum.payload == kColumns) ? 1 : -1;
    return (Term(graph, slope) * (sign * outer * inner / 2)).id();
  }
  return kAbsent;
}

}  // namespace lanefold::detail::graph
