// Samples one cloud at a time, on one thread.
#pragma once

#include "backend/cpu/sampling/buckets.h"
#include "backend/cpu/search/placed_tree.h"
#include "schedule/sampling.h"

namespace lanefold::detail::cpu {

struct SamplingJob {
  enum class Way : uint8_t {
    /// Buckets are the leaves of a k-d tree.
    kTree,
    /// Buckets keep the order of the rows, and each sample visits them all. For few features.
    kScan,
    /// The same buckets, but one catches up with the samples only once its point would be next.
    /// Then the metric's kernels take many samples at once, and many pairs are never needed.
    kLazy
  };

  Sampling sampling;
  SearchJob search;
  Way way;

  int64_t dimensions() const { return way == Way::kLazy ? 0 : search.embedding().dimensions; }
};

/// A cloud of one run, with its memory.
struct SampledCloud : SampleCloud {
  /// For its tree, and for `points_of`.
  Cloud among;
  std::byte* tree;
  /// The tree's spare memory, which then holds the buckets.
  std::byte* buckets;
  std::array<std::byte*, 2> results;
};

template <class T>
class Sampler {
 public:
  Sampler(const SamplingJob& job, Arena& arena);

  /// Of SampledCloud::buckets.
  static spatial::Footprint footprint(const SamplingJob& job);
  /// Its tree, if the job has one, is built.
  void sample(const SampledCloud& cloud);

 private:
  using Key = typename SampleKey<T>::Key;

  const std::byte* features_of(int64_t row) const {
    return points_.at(cloud_->first + row, 0).data;
  }
  std::byte* result_at(int output, int64_t place) const;
  void lay_out(Arena& arena, int64_t count);
  void put(int64_t place, int64_t row, const T* point);
  void pad(int64_t place);
  void set_box(int64_t bucket, const T* box);
  void fill_from_tree(int64_t count, uint8_t* is_placed);
  void fill();
  void join_levels();
  void measure(int64_t bucket, Range samples);
  bool has_own_distance(int64_t row);
  void take_nearby();
  void catch_up();
  void renew_above(int64_t bucket) const;
  void write(int64_t place, T distance, int64_t index) const;

  const SamplingJob& job_;
  BucketLoops<T> loops_;
  Exact exact_;
  std::optional<Placer> placer_;
  T* row_buffer_;
  T* point_;
  T* periods_;

  // The rest describes the current cloud.
  const SampledCloud* cloud_ = nullptr;
  Source points_{};
  std::optional<PlacedTree<T>> tree_;
  TreeBounds bounds_;
  Buckets<T> buckets_{};
  /// For Way::kLazy, the samples that each bucket has met.
  int32_t* met_ = nullptr;
  /// The samples so far, and whether the last is one that comes last.
  int64_t taken_ = 0;
  bool is_spent_ = false;
};

}  // namespace lanefold::detail::cpu
