// Finds the parts of a formula that the tuned Euclidean kernels can compute.
#pragma once

#include "graph/graph.h"

namespace lanefold::detail::graph {

/// The kSquaredDistance from which a tuned kernel computes this node, or kAbsent. The node is that
/// sum, its root, or `min(sum / 2, 2)`.
Id squared_distance_in(const Graph& graph, Id id);
inline bool is_euclidean(const Graph& graph, Id id) {
  return squared_distance_in(graph, id) != kAbsent;
}

/// `sum` is over the rows or the columns. If its terms are a pair's weight times a difference, this
/// gives the same value from a kSquaredDistanceSlope, and else kAbsent.
Id as_euclidean_slope(Graph& graph, const Node& sum);

}  // namespace lanefold::detail::graph
