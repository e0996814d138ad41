// Sampling under any metric: each step copies its sample, has the metric's own kernels measure it,
// and reads their distances.
#pragma once

#include "backend/cuda/sampling/arguments.h"
#include "lanefold/detail/cuda/farthest_kernel.h"

namespace lanefold::detail::cuda {

template <class T>
struct ReadDistances {
  static LANEFOLD_DEVICE T distance(const PairArgs& args, int64_t batch, int64_t /*sample*/,
                                    int64_t point) {
    return reinterpret_cast<const T*>(args.data[kPairData])[(batch * args.rows.size) + point];
  }
  /// The first launch is given each row's distance from itself.
  static LANEFOLD_DEVICE bool has_own_distance(const PairArgs& args, int64_t batch, int64_t point) {
    return !std::isnan(distance(args, batch, point, point));
  }
};

template <class T>
struct LowerKeysKernel : FarthestSteps<T, ReadDistances<T>> {};

/// Writes the sample to dense rows at kRowGradient: one for each cloud, or for each point if they
/// are packed.
template <class T>
struct CopySampleKernel : FarthestSteps<T, ReadDistances<T>> {
  using Steps = FarthestSteps<T, ReadDistances<T>>;

  static LANEFOLD_DEVICE void run(const FarthestArgs& args, typename Steps::Shared& shared) {
    const int64_t features = args.features.size;
    int half = 0;
    for (int64_t task = block_index(); task < args.cloud_count * args.splits;
         task += block_count()) {
      const int64_t number = task / args.splits;
      const SampleCloud cloud = args.clouds[number];
      if (args.is_packed && cloud.count == 0) continue;
      // A cloud that has all its samples still needs a defined row.
      const int64_t row = args.first_step < cloud.samples()
                              ? Steps::sample_of(args, args.first_step, number, shared, half).row
                              : 0;
      const std::byte* const from =
          row_start(args, args.is_packed ? 0 : number, cloud.first + row, kRowData);
      const int64_t first = (args.is_packed ? cloud.first : number) * features;
      const int64_t count = (args.is_packed ? cloud.count : 1) * features;
      with_word_of(args.element_bytes, [&](auto zero) {
        using Word = decltype(zero);
        for (int64_t i = (task % args.splits * kThreads) + thread_index(); i < count;
             i += int64_t{args.splits} * kThreads) {
          reinterpret_cast<Word*>(args.data[kRowGradient])[first + i] =
              read_at<Word>(from + (i % features * feature_stride(args, kRowData)));
        }
      });
    }
  }
};

}  // namespace lanefold::detail::cuda
