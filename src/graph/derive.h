// Derivatives of a graph, as more nodes of it. They can be derived again, to any order.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace lanefold::detail::graph {

/// Whether the chain rule from `root` meets only operations that have a derivative.
bool is_differentiable(const Graph& graph, Id root);

/// Forward mode. `tangent_of` gives that of an input node, or kAbsent. For a kTransform it gives
/// what the change of the matrix adds.
std::vector<Id> push(Graph& graph, Items<Id> roots, const std::function<Id(Id)>& tangent_of);

struct Adjoint {
  Id node;
  /// It may lack the features.
  Id gradient;
};

/// Reverse mode. It gives the gradients of the inputs and transforms whose Source is wanted. Along
/// axes that are not `summed`, it gives their terms.
std::vector<Adjoint> pull(Graph& graph, Items<Adjoint> roots,
                          const std::function<bool(int source)>& is_wanted,
                          AxisMask summed = kRows | kColumns | kFeatures);

}  // namespace lanefold::detail::graph
