#pragma once

#include <bit>

#include "cpu/run_map.h"

namespace lanefold::detail::cpu {

/// Merges a sequence of tiles as a binary tree, holding only one tile for each level.
template <class T>
class SumTree {
 public:
  static int64_t spare_tiles(int64_t leaves) {
    return leaves > 1 ? 64 - std::countl_zero(static_cast<uint64_t>(leaves - 1)) : 0;
  }

  /// The result lands in `root`. `size` is a whole number of the merge kernel's steps.
  SumTree(const MapKernel& merge, T* root, T* spare, int64_t size)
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

 private:
  T* level(int64_t depth) const { return depth == 0 ? root_ : spare_ + ((depth - 1) * size_); }

  void merge_top() {
    --depth_;
    const Tile<T> earlier{level(depth_ - 1), 0};
    run_map(merge_, nullptr, 1, size_, earlier, Tile<T>{level(depth_), 0}, earlier);
  }

  const MapKernel& merge_;
  T* root_;
  T* spare_;
  int64_t size_;
  int64_t depth_ = 0;
  int64_t leaves_ = 0;
};

}  // namespace lanefold::detail::cpu
