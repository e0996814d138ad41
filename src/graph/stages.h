// Cuts a formula over rows, columns and features into the kernels that compute it. What varies
// along fewer axes than its user is computed once and stored. Nothing that varies along all three
// is.
#pragma once

#include "graph/graph.h"

namespace lanefold::detail::graph {

/// One kernel: an elementwise node, a few reductions over the same axes, or any other one node.
struct Stage {
  std::vector<Id> inputs;
  std::vector<Id> outputs;
};

/// Each result is an input node or the output of a stage.
struct Staged : Formula {
  /// In an order in which they can run.
  std::vector<Stage> stages;
};

/// Throws ValueError, in the name of `op`, if one reduction reads too many stored values.
Staged cut_into_stages(std::string_view op, const Graph& graph, Items<Id> results);

/// Whether it is a kSquaredDistance or the root of one, which the tuned kernel computes.
bool is_euclidean(const Graph& graph, Id id);

}  // namespace lanefold::detail::graph
