#pragma once

#include "cpu/distance_tile.h"

namespace lanefold::detail::cpu {

/// Computes the weights of a tile of pairs, and runs the gradient kernel with them.
template <class T>
class PairWeights {
 public:
  PairWeights(const BackwardJob& job, Arena& arena);

  /// `args` holds all but the weights. A retry multiplies the terms by kRetryScale.
  void add_terms(const PairBlock& block, GradientArgs args, bool retry);

 private:
  static constexpr int64_t kMostWeights = 3;

  Tile<T> read_incoming(const PairBlock& block);
  Tile<T> scaled_down(const PairBlock& block, Tile<T> incoming, Flagged& box);
  Tile<T> read_distances(const PairBlock& block);
  void run_kernel(const Bound<GradientKernel>& kernel, const GradientArgs& args) const;
  void add_flagged_terms(const Bound<GradientKernel>& general, const PairBlock& block,
                         const GradientArgs& args, const Flagged& box, Tile<T> incoming,
                         Tile<T> distances);
  std::pair<T, T> split_log2_distance(const PairBlock& pair, T distance);

  const BackwardJob& job_;
  PairFolder<T> folder_;
  DistanceTile<T> distance_tile_;
  int64_t plane_;
  T* incoming_;
  T* scaled_incoming_;
  T* distances_;
  T* weights_;
};

}  // namespace lanefold::detail::cpu
