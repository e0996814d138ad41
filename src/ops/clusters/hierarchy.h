// HDBSCAN's clusters, from a minimum spanning tree. Edges of equal length are cut together, so the
// clusters follow from the distances alone, whichever of several such trees it is.
#pragma once

#include <cstdint>
#include <span>

namespace lanefold::detail {

/// As in scikit-learn's HDBSCAN.
struct ClusterSelection {
  int64_t least_size;
  int64_t most_size;
  /// Clusters that split at a lesser distance stay together.
  double epsilon;
  /// In place of the clusters with the most excess of mass.
  bool takes_leaves;
  bool allows_single;
};

/// `distances` rise, and `edges` has two points for each. Labels count clusters in the order of
/// their first point, and are -1 for noise.
void select_clusters(std::span<const double> distances, std::span<const int64_t> edges,
                     const ClusterSelection& selection, std::span<int64_t> labels,
                     std::span<double> probabilities);

}  // namespace lanefold::detail
