#pragma once

#include <cmath>

#include "backend/cpu/pairwise/folder.h"

namespace lanefold::detail::cpu {

/// Turns sums into distances. It computes plainly, and redoes with scaling only the rectangle
/// whose sums were flagged; a pair that was not flagged keeps its first result.
template <class T>
class DistanceTile {
 public:
  /// Some pairs of a block with their sums, from `row` and `column` of that block on.
  struct Part {
    PairBlock block;
    Tile<T> sums;
    int64_t row;
    int64_t column;

    Tile<T> within(Tile<T> tile) const { return tile.at(row, column); }
  };

  DistanceTile(const DistanceJob& job, Arena& arena)
      : job_(job),
        kernels_(job.kernels),
        width_(job.panel_width()),
        sums_(arena.take<T>(job.tile_rows * job.tile_columns)),
        largest_(arena.take<T>(job.tile_rows * job.tile_columns)),
        scaled_(arena.take<T>(job.tile_rows * job.tile_columns)) {}

  /// `fold` is a PairFolder, or is called as one is.
  template <class Fold>
  void compute(const PairBlock& block, Tile<T> distances, Fold& fold) {
    if constexpr (std::is_same_v<Fold, PairFolder<T>>) {
      if (job_.finishes_in_fold()) return compute_in_one_pass(block, distances, fold);
    }
    if (job_.lift != 0 && kernels_.scaled.lanes != 0) return compute_lifted(block, distances, fold);
    fold(kernels_.fold, block, nullptr, sums_);
    if (job_.lift != 0) lower(block, dense(sums_, block));
    finish(block, dense(sums_, block), distances, fold);
  }

  /// The two halves of `compute`. Any part of a block that starts a panel can be finished alone.
  Tile<T> sums_of(const PairBlock& block, PairFolder<T>& folder) {
    folder(kernels_.fold, block, nullptr, sums_);
    return dense(sums_, block);
  }
  void finish(const PairBlock& block, Tile<T> sums, Tile<T> distances, auto& fold) {
    Flagged box;
    if (block.rows.count > 1 && block.columns.count < width_) {
      // A whole panel spares the kernel its padded buffers.
      const Tile<T> padded{largest_, width_};
      box = run_map(kernels_.finish, job_.params.data(), block.rows.count, width_, sums, padded);
      copy_strided(padded.bytes(), padded.byte_pitch(), distances.bytes(), distances.byte_pitch(),
                   block.rows.count, block.columns.count * int64_t{sizeof(T)});
    } else {
      box = apply(kernels_.finish, block, sums, distances);
    }
    if (!box.any()) return;
    const Part part = part_in(box, block, sums);
    redo(part.block, part.sums, part.within(distances), fold);
  }

  /// Its two halves in a job that `finishes_in_fold`. The first gives the part left to `mend`.
  std::optional<Part> write_unflagged(const PairBlock& block, const FoldResults& results,
                                      PairFolder<T>& folder) {
    const Flagged box = folder.fold_and_finish(block, sums_, results, largest_);
    if (!box.any()) return std::nullopt;
    return part_in(box, block, dense(sums_, block));
  }
  void mend(const Part& part, Tile<T> distances, PairFolder<T>& folder) {
    // In a set against itself, the flagged pairs are the zeros on the diagonal. The rectangle
    // around them is the whole tile, but within a strip of rows it is small.
    constexpr int64_t kFeaturesThatRepayStrips = 32;
    const Range rows = part.block.rows;
    const int64_t features = job_.geometry.features.size();
    const int64_t height =
        features >= kFeaturesThatRepayStrips ? kernels_.fold.tile_rows : rows.count;
    for (int64_t row = 0; row < rows.count; row += height) {
      finish({part.block.data, rows.piece(row, height), part.block.columns}, part.sums.at(row, 0),
             distances.at(row, 0), folder);
    }
  }

 private:
  void compute_in_one_pass(const PairBlock& block, Tile<T> distances, PairFolder<T>& folder) {
    const FoldResults results{distances.bytes(), distances.byte_pitch(),
                              compute_dtype(job_.geometry.dtype)};
    if (const auto rest = write_unflagged(block, results, folder))
      mend(*rest, rest->within(distances), folder);
  }

  Part part_in(const Flagged& box, const PairBlock& block, Tile<T> sums) const {
    const int64_t column = box.column_begin & -width_;
    return {{block.data, block.rows.piece(box.row_begin, box.row_end - box.row_begin),
             block.columns.piece(column, box.column_end - column)},
            sums.at(box.row_begin, column),
            box.row_begin,
            column};
  }

  void redo(const PairBlock& block, Tile<T> sums, Tile<T> distances, auto& fold) {
    const Tile<T> largest = dense(largest_, block);
    fold(kernels_.largest, block, nullptr, largest.data);
    if (!apply(kernels_.settle, block, sums, largest, distances, distances).any()) return;
    const Tile<T> scaled = dense(scaled_, block);
    fold(kernels_.scaled, block, largest.data, scaled.data);
    apply(kernels_.rescale, block, sums, largest, distances, scaled, distances);
  }

  // The plain sums of tiny points would all be flagged, so this goes straight to the steps of
  // `redo`.
  void compute_lifted(const PairBlock& block, Tile<T> distances, auto& fold) {
    const Tile<T> sums = dense(sums_, block);
    const Tile<T> largest = dense(largest_, block);
    const Tile<T> scaled = dense(scaled_, block);
    const int64_t size = block.rows.count * sums.pitch;
    std::fill_n(sums.data, size, T{0});
    fold(kernels_.largest, block, nullptr, largest.data);
    if (job_.promises.scales_by_power_of_two) {
      const T least = std::ldexp(std::numeric_limits<T>::min(), job_.lift);
      for (int64_t i = 0; i < size; ++i) largest.data[i] = std::max(largest.data[i], least);
    }
    fold(kernels_.scaled, block, largest.data, scaled.data);
    lower(block, largest);
    apply(kernels_.rescale, block, sums, largest, /*kept where there is no difference*/ sums,
          scaled, distances);
  }

  void lower(const PairBlock& block, Tile<T> values) const {
    job_.scaler(-job_.lift, values.as_bytes(), values.as_bytes(), block.rows.count, values.pitch);
  }

  Tile<T> dense(T* data, const PairBlock& block) const {
    return {data, (block.columns.count + width_ - 1) & -width_};
  }

  template <class... Tiles>
  Flagged apply(const MapKernel& kernel, const PairBlock& block, const Tiles&... tiles) const {
    return run_map(kernel, job_.params.data(), block.rows.count, block.columns.count, tiles...);
  }

  const DistanceJob& job_;
  const DistanceKernels& kernels_;
  int64_t width_;
  T* sums_;
  T* largest_;
  T* scaled_;
};

}  // namespace lanefold::detail::cpu
