#pragma once

#include "backend/cpu/map/run_map.h"
#include "core/arithmetic.h"

namespace lanefold::detail::cpu {

/// The tiles that a tree needs beside its root.
inline int64_t spare_tiles(int64_t leaves) { return ceil_log2(leaves); }

/// Merges a sequence of tiles as a binary tree, holding only one tile for each level.
/// `merge(earlier, later)` leaves its result in `earlier`.
template <class T, class Merge>
class MergeTree {
 public:
  /// The result lands in `root`.
  MergeTree(Merge merge, T* root, T* spare, int64_t size)
      : merge_(merge), root_(root), spare_(spare), size_(size) {}

  /// Where to write the next tile, before calling `push`.
  T* next() const { return level(depth_); }

  void push() {
    ++depth_;
    for (int64_t count = ++leaves_; count % 2 == 0; count /= 2) merge_top();
  }

  void finish() {
    while (depth_ > 1) merge_top();
  }

  /// The whole sequence at once. `fill(index, to)` writes each of `count` tiles.
  void merge_all(int64_t count, auto fill) {
    for (int64_t index = 0; index < count; ++index) {
      fill(index, next());
      push();
    }
    finish();
  }

 private:
  T* level(int64_t depth) const { return depth == 0 ? root_ : spare_ + ((depth - 1) * size_); }

  void merge_top() {
    --depth_;
    merge_(level(depth_ - 1), level(depth_));
  }

  Merge merge_;
  T* root_;
  T* spare_;
  int64_t size_;
  int64_t depth_ = 0;
  int64_t leaves_ = 0;
};

/// A tree whose tiles are merged elementwise. `size` is a whole number of the kernel's steps.
template <class T>
auto sum_tree(const MapKernel& kernel, T* root, T* spare, int64_t size) {
  const auto merge = [&kernel, size](T* earlier, T* later) {
    run_map(kernel, nullptr, 1, size, Tile<T>{earlier, 0}, Tile<T>{later, 0}, Tile<T>{earlier, 0});
  };
  return MergeTree(merge, root, spare, size);
}

}  // namespace lanefold::detail::cpu
