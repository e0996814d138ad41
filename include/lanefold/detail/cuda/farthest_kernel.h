// Samples the farthest points. A block takes a cloud through all its steps. A large cloud is split
// among blocks, and then each step is a launch, whose blocks leave their best points for the next.
#pragma once

#include "lanefold/detail/cuda/metric.h"
#include "lanefold/detail/expr/samples.h"

namespace lanefold::detail::cuda {

/// `Measure::distance(args, batch, sample, point)` gives that of two rows, and
/// `Measure::has_own_distance(args, batch, point)` whether a finite row's from itself is not NaN.
template <class T, class Measure>
struct FarthestSteps : KernelBody<FarthestArgs> {
  using Keys = SampleKey<T>;
  using Key = typename Keys::Key;

  struct Best {
    Key key;
    int row;

    LANEFOLD_DEVICE void keep(const Best& other) {
      if (other.key > key || (other.key == key && other.row < row)) *this = other;
    }
  };
  /// One half is read while the other is written, so a step needs one barrier.
  struct Shared {
    Best of_warps[2][kThreads / kWarp];
  };

  static LANEFOLD_DEVICE Best of_block(Best best, Shared& shared, int& half) {
    LANEFOLD_UNROLL_ALL for (int apart = kWarp / 2; apart > 0; apart /= 2)
        best.keep(from_lane(best, lane_index() ^ apart));
    half ^= 1;
    if (lane_index() == 0) shared.of_warps[half][thread_index() / kWarp] = best;
    barrier();
    LANEFOLD_UNROLL_ALL for (const Best& other : shared.of_warps[half]) best.keep(other);
    return best;
  }

  static LANEFOLD_DEVICE Best* left_by(const Args& args, int64_t step, int64_t cloud) {
    return static_cast<Best*>(args.bests) +
           ((((step & 1) * args.cloud_count) + cloud) * args.splits);
  }

  /// The sample of a step, from what the launch before it has left.
  static LANEFOLD_DEVICE Best sample_of(const Args& args, int64_t step, int64_t cloud,
                                        Shared& shared, int& half) {
    Best best{Keys::kTaken, 0};
    for (int split = thread_index(); split < args.splits; split += kThreads)
      best.keep(left_by(args, step - 1, cloud)[split]);
    return of_block(best, shared, half);
  }

  static LANEFOLD_DEVICE bool is_usable(const Args& args, int64_t batch, int64_t point) {
    const std::byte* const row = row_start(args, batch, point, kRowData);
    bool all = Measure::has_own_distance(args, batch, point);
    for (int64_t k = 0; args.holds_floats && k < args.features.size; ++k) {
      const std::byte* const value = row + (k * feature_stride(args, kRowData));
      all =
          all && (args.dtype == DType::kFloat64 ? is_finite(load_value<double>(value, args.dtype))
                                                : is_finite(load_value<float>(value, args.dtype)));
    }
    return all;
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    int half = 0;
    for (int64_t task = block_index(); task < args.cloud_count * args.splits;
         task += block_count()) {
      const int64_t number = task / args.splits;
      const int split = static_cast<int>(task % args.splits);
      const SampleCloud cloud = args.clouds[number];
      const int64_t batch = args.is_packed ? 0 : number;
      Key* const keys = static_cast<Key*>(args.keys) + (batch * args.rows.size) + cloud.first;
      const int64_t end = smaller(args.end_step, cloud.samples());
      if (args.first_step >= end) continue;
      Best best{};
      if (args.first_step >= 0) best = sample_of(args, args.first_step, number, shared, half);
      LANEFOLD_UNROLL_BY(1) for (int64_t step = args.first_step; step < end; ++step) {
        const Best sample = best;
        if (step >= 0 && split == 0 && thread_index() == 0) {
          const int64_t place = (batch * args.places) + cloud.first_place + step;
          static_cast<T*>(args.distances)[place] = Keys::distance(sample.key);
          args.indices[place] = cloud.first + sample.row;
        }
        best = {Keys::kTaken, 0};
        LANEFOLD_UNROLL_BY(1)
        for (int64_t row = (split * kThreads) + thread_index(); row < cloud.count;
             row += int64_t{args.splits} * kThreads) {
          const int64_t point = cloud.first + row;
          Key key = step < 0 ? Keys::initial(is_usable(args, batch, point), row == cloud.start)
                             : keys[row];
          if (step >= 0 && key > Keys::kLast) {
            key = Keys::lowered(
                key, Measure::distance(args, batch, cloud.first + sample.row, point), step == 0);
          }
          keys[row] = key = step >= 0 && row == sample.row ? Keys::kTaken : key;
          best.keep({key, static_cast<int>(row)});
        }
        best = of_block(best, shared, half);
      }
      if (thread_index() == 0 && end == args.end_step) left_by(args, end - 1, number)[split] = best;
    }
  }
};

/// For a norm on 1 to kSumBlock features.
template <class Request>
struct MeasureRows {
  using M = MetricParts<Request>;
  using T = typename M::T;

  static LANEFOLD_DEVICE T distance(const PairArgs& args, int64_t batch, int64_t sample,
                                    int64_t point) {
    const Pair pair(args, batch, sample, point);
    T sum = M::initial();
    for_each_feature<T, 0>(args, pair, 0, static_cast<int>(args.features.size),
                           [&](T x, T y) { sum = M::step(args, sum, x, y); });
    const auto found = M::finish(args, sum);
    if constexpr (M::kRescales) {
      if (found.flagged) return M::template rescaled<0>(args, pair);
    }
    return found.value;
  }
  static LANEFOLD_DEVICE bool has_own_distance(const PairArgs& /*args*/, int64_t /*batch*/,
                                               int64_t /*point*/) {
    return true;
  }
};

template <class Request>
struct FarthestKernel : FarthestSteps<typename MetricParts<Request>::T, MeasureRows<Request>> {};

}  // namespace lanefold::detail::cuda
