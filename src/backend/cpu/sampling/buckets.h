// A cloud's points in buckets, under a tree of wide nodes. Each bucket and node knows its farthest
// point, so the next sample is at the root, and a new sample skips the boxes that it cannot lower.
#pragma once

#include <array>

#include "lanefold/detail/core/machine.h"
#include "lanefold/detail/expr/samples.h"
#include "spatial/embedding.h"

namespace lanefold::detail::cpu {

inline constexpr int64_t kBucketPoints = 64;
inline constexpr int64_t kFanOut = 16;

template <class T>
struct Buckets {
  using Key = typename SampleKey<T>::Key;

  /// Level 0 has an entry for each bucket, and each entry above stands for kFanOut of them. The
  /// last level has one. Entries are padded to whole nodes with taken points.
  struct Level {
    int64_t count;
    Key* keys;
    Key* rows;
    /// The norm, less the sample's slack, beyond which a sample lowers no key.
    T* reaches;
    /// [node][low corner, then high corner][entry]
    T* boxes;
  };

  /// By point. Rows count within the cloud, and are -1 for padding.
  Key* keys;
  Key* rows;
  /// [bucket][dimension][point], or null if only `measure` gives distances.
  T* coordinates;
  int64_t dimensions;
  std::array<Level, 9> levels;
  int top;

  /// A reach is length * stretch, and infinite from `safe` on. `length_at` is null if distances
  /// follow from `coordinates`.
  double (*length_at)(const void* context, double distance);
  T stretch;
  T safe;
  Embedding::Kernel kernel;
  /// Null unless axes wrap.
  const T* periods;
  /// Lowers a bucket's keys by the metric's own kernel.
  void (*measure)(void* context, int64_t bucket);
  void* context;

  Key best_key() const { return levels[top].keys[0]; }
  int64_t best_row() const { return levels[top].rows[0]; }
};

template <class T>
struct BucketLoops {
  /// Takes the best row as a sample, whose coordinates and slack these are, and lowers the others.
  void (*take)(const Buckets<T>& buckets, const T* sample, T slack);
  /// After the keys below an entry have changed.
  void (*renew)(const Buckets<T>& buckets, int level, int64_t entry);
};

template <class T>
BucketLoops<T> bucket_loops(Embedding::Norm norm, int64_t dimensions, CpuTarget target);

}  // namespace lanefold::detail::cpu
