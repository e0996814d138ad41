#pragma once

#include "backend/cpu/pairwise/distance_tile.h"
#include "backend/cpu/pairwise/gradient_pass.h"

namespace lanefold::detail::cpu {

/// Computes the weights of a tile of pairs, and runs the gradient kernel with them.
template <class T>
class PairWeights {
 public:
  PairWeights(const BackwardJob& job, Arena& arena);

  /// The caller's distances, or else computed ones, which go to `buffer` if there is one. Null if
  /// the slope reads no distance.
  Tile<T> distances_of(const PairBlock& block, Tile<T> buffer = {nullptr, 0});

  /// `args` holds all but the weights. Returns whether the rows' sums went to `totals` instead,
  /// which they do if that has data and no pair needs the repair kernel.
  bool add_terms(const PairBlock& block, Tile<T> distances, GradientArgs args,
                 const RowSums& totals, GradientPass& pass);

 private:
  static constexpr int64_t kMostWeights = 3;

  Flagged scale_down(const PairBlock& block, Tile<T> incoming, Tile<T> scaled);
  void run_kernel(const GradientKernel& kernel, const Params& params,
                  const GradientArgs& args) const;
  void add_flagged_terms(int exponent, const PairBlock& block, const GradientArgs& args,
                         const Flagged& box, Tile<T> incoming, Tile<T> distances);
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

// The backward pass for batch entries too small to fill a vector: the lanes run across entries.
int64_t bytes_across_batch(const BackwardJob& job);
void run_across_batch(const BackwardJob& job, const PairPointers& data, GradientPass& pass,
                      std::byte* workspace);

}  // namespace lanefold::detail::cpu
