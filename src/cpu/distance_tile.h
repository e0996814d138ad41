#pragma once

#include "cpu/pair_folder.h"

namespace lanefold::detail::cpu {

/// Turns sums into distances. It computes plainly, and redoes with scaling only the rectangle
/// whose sums were flagged; a pair that was not flagged keeps its first result.
template <class T>
class DistanceTile {
 public:
  DistanceTile(const DistanceJob& job, Arena& arena)
      : kernels_(job.kernels),
        features_{0, job.geometry.features.size()},
        width_(job.panel_width()),
        sums_(arena.take<T>(job.tile_rows * job.tile_columns)),
        largest_(arena.take<T>(job.tile_rows * job.tile_columns)),
        scaled_(arena.take<T>(job.tile_rows * job.tile_columns)) {}

  void compute(const PairBlock& block, Tile<T> distances, PairFolder<T>& folder) {
    finish(block, sums_of(block, folder), distances, folder);
  }

  /// The two halves of `compute`. Any part of a block that starts a panel can be finished alone.
  Tile<T> sums_of(const PairBlock& block, PairFolder<T>& folder) {
    folder.fold(kernels_.fold, block, features_, nullptr, sums_);
    return dense(sums_, block);
  }
  void finish(const PairBlock& block, Tile<T> sums, Tile<T> distances, PairFolder<T>& folder) {
    finish_with(block, sums, distances,
                [&](const auto& kernel, const PairBlock& part, const T* scales, T* to) {
                  folder.fold(kernel, part, features_, scales, to);
                });
  }

  /// `fold(kernel, block, scales, sums)` is PairFolder::fold over all features.
  template <class Fold>
  void compute(const PairBlock& block, Tile<T> distances, Fold fold) {
    fold(kernels_.fold, block, nullptr, sums_);
    finish_with(block, dense(sums_, block), distances, fold);
  }

 private:
  template <class Fold>
  void finish_with(const PairBlock& block, Tile<T> sums, Tile<T> distances, Fold fold) {
    const Flagged box = apply(kernels_.finish, block, sums, distances);
    if (!box.any()) return;
    const int64_t first_column = box.column_begin & -width_;
    const PairBlock part{block.data, block.rows.piece(box.row_begin, box.row_end - box.row_begin),
                         block.columns.piece(first_column, box.column_end - first_column)};
    redo(part, sums.at(box.row_begin, first_column), distances.at(box.row_begin, first_column),
         fold);
  }

  template <class Fold>
  void redo(const PairBlock& block, Tile<T> sums, Tile<T> distances, Fold fold) {
    const Tile<T> largest = dense(largest_, block);
    fold(kernels_.largest, block, nullptr, largest.data);
    if (!apply(kernels_.settle, block, sums, largest, distances, distances).any()) return;
    const Tile<T> scaled = dense(scaled_, block);
    fold(kernels_.scaled, block, largest.data, scaled.data);
    apply(kernels_.rescale, block, sums, largest, distances, scaled, distances);
  }

  Tile<T> dense(T* data, const PairBlock& block) const {
    return {data, (block.columns.count + width_ - 1) & -width_};
  }

  template <class... Tiles>
  static Flagged apply(const Bound<MapKernel>& kernel, const PairBlock& block,
                       const Tiles&... tiles) {
    return run_map(kernel, kernel.params.data(), block.rows.count, block.columns.count, tiles...);
  }

  const DistanceKernels& kernels_;
  Range features_;
  int64_t width_;
  T* sums_;
  T* largest_;
  T* scaled_;
};

}  // namespace lanefold::detail::cpu
