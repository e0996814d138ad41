// Cuts a formula over rows, columns and features into the kernels that compute it. What varies
// along fewer axes than its user is computed once and stored. What varies along all three is
// stored only as a last resort.
#pragma once

#include "graph/euclidean.h"

namespace lanefold::detail::graph {

/// One kernel: an elementwise node, a few reductions over the same pairs, or any other one node.
struct Stage {
  std::vector<Id> inputs;
  std::vector<Id> outputs;
};

/// Each result is an input node or the output of a stage.
struct Staged : Formula {
  /// In an order in which they can run.
  std::vector<Stage> stages;

  /// The sum of `weight(node)` over the nodes that the stages store.
  int64_t total(const auto& weight) const {
    int64_t sum = 0;
    for (const Stage& stage : stages)
      sum += weight(graph[stage.outputs[0]]) * std::ssize(stage.outputs);
    return sum;
  }
};

/// Whether a node varies along all three axes. Such a node is stored only as a part of a term that
/// reads more values than a kernel can, as high derivatives do.
inline bool is_part(const Node& node) { return node.axes == (kRows | kColumns | kFeatures); }

/// With `joins_sides`, sums over the rows share a stage with sums over the columns, so that their
/// terms are computed once. Throws ValueError if the kernels would be too many or too long.
Staged cut_into_stages(const Graph& graph, Items<Id> results, bool joins_sides);

}  // namespace lanefold::detail::graph
