// A Fold's parts on one thread's values, which all the pairwise kernels share.
#pragma once

#include "lanefold/detail/cuda/pair_memory.h"

namespace lanefold::detail::cuda {

template <class Request>
struct MetricParts;

template <class Initial, class Step, size_t kParams, class Merge, class Finish, class Redo>
struct MetricParts<Fold<Initial, Step, kParams, Merge, Finish, Redo>> {
  using T = TypeOf<Step>;
  using Stepper = Step;
  static constexpr int kStepCost = kCost<Step>;
  static constexpr bool kRescales = !std::is_void_v<Redo>;
  /// The groups of four features that a thread loads at a time when it computes one pair alone.
  static constexpr int kQuads = kStepCost > kHeavyCost ? 1 : 16 / sizeof(T);

  struct Distance {
    T value;
    bool flagged;
  };

  static LANEFOLD_DEVICE T initial() { return evaluate<Initial>(0); }
  static LANEFOLD_DEVICE T step(const PairArgs& args, T sum, T x, T y) {
    return evaluate<Step>(cuda::bind(args.params, sum, x, y, T{0}));
  }
  static LANEFOLD_DEVICE T merge(T earlier, T later) {
    return slot<0>(evaluate<Merge>(cuda::bind(nullptr, earlier, later)));
  }

  /// Merges `leaf(i)` for i in [0, count) as a binary tree. There is at least one.
  template <class Leaf>
  static LANEFOLD_DEVICE T merge_all(int64_t count, Leaf leaf) {
    T waiting[56];
    int depth = 0;
    LANEFOLD_UNROLL_BY(1) for (int64_t index = 0;; ++index) {
      T sum = leaf(index);
      const bool is_last = index + 1 >= count;
      LANEFOLD_UNROLL_BY(1) for (int left = merges_after(index, is_last, depth); left > 0; --left) {
        sum = merge(waiting[--depth], sum);
      }
      if (is_last) return sum;
      waiting[depth++] = sum;
    }
  }

  static LANEFOLD_DEVICE int64_t blocks(const PairArgs& args) {
    return args.features.size > 0 ? (args.features.size + kSumBlock - 1) / kSumBlock : 1;
  }

  /// The sum of `count` blocks of features, each folded by `step(sum, x, y)`.
  template <int kAtOnce, class Fold>
  static LANEFOLD_DEVICE T fold_blocks(const PairArgs& args, const Pair& pair, int64_t first,
                                       int64_t count, Fold fold) {
    return merge_all(count, [&](int64_t block) {
      const int64_t feature = (first + block) * kSumBlock;
      T sum = initial();
      for_each_feature<T, kAtOnce>(
          args, pair, feature,
          static_cast<int>(smaller(args.features.size - feature, int64_t{kSumBlock})),
          [&](T x, T y) { sum = fold(sum, x, y); });
      return sum;
    });
  }

  template <class Parts>
  struct Scaling;

  template <class PlainFinish, class Largest, class Settle, class Scaled, class Rescale,
            class PlainRescale>
  struct Scaling<Rescaling<PlainFinish, Largest, Settle, Scaled, Rescale, PlainRescale>> {
    static LANEFOLD_DEVICE Distance finish(const PairArgs& args, T sum) {
      const auto scope = cuda::bind(args.params, sum);
      const auto result = args.root ? evaluate<Finish>(scope) : evaluate<PlainFinish>(scope);
      return {slot<0>(result), slot<1>(result)};
    }
    static LANEFOLD_DEVICE T largest(T so_far, T x, T y) {
      return evaluate<typename MetricParts<Largest>::Stepper>(
          cuda::bind(nullptr, so_far, x, y, T{0}));
    }
    // Settle and Rescale read the first sum only to see whether it is out of range. It is for these
    // pairs, so NaN, which always counts as out of range, stands in for the real sum.
    static constexpr T kOutOfRange = std::numeric_limits<T>::quiet_NaN();
    /// For a flagged pair. The result is flagged if the pair needs scaling.
    static LANEFOLD_DEVICE Distance settle(T largest) {
      const auto result = evaluate<Settle>(cuda::bind(nullptr, kOutOfRange, largest, largest));
      return {slot<0>(result), slot<1>(result)};
    }
    static LANEFOLD_DEVICE T rescale(const PairArgs& args, T largest, T scaled_sum) {
      const auto scope = cuda::bind(args.params, kOutOfRange, largest, largest, scaled_sum);
      return slot<0>(args.root ? evaluate<Rescale>(scope) : evaluate<PlainRescale>(scope));
    }
    static LANEFOLD_DEVICE T scaled_sum(const PairArgs& args, const Pair& pair, int64_t first,
                                        int64_t count, T largest) {
      return fold_blocks<0>(args, pair, first, count, [&](T sum, T x, T y) {
        return evaluate<Scaled>(cuda::bind(args.params, sum, x, y, largest));
      });
    }
    template <int kAtOnce = 2>
    static LANEFOLD_DEVICE T largest_difference(const PairArgs& args, const Pair& pair) {
      constexpr int64_t kPiece = int64_t{1} << 30;
      T so_far = 0;
      LANEFOLD_UNROLL_BY(1) for (int64_t first = 0; first < args.features.size; first += kPiece) {
        for_each_feature<T, kAtOnce>(
            args, pair, first,
            static_cast<int>(smaller(args.features.size - first, int64_t{kPiece})),
            [&](T x, T y) { so_far = largest(so_far, x, y); });
      }
      return so_far;
    }
  };
  using Norm = Scaling<Redo>;

  static LANEFOLD_DEVICE Distance finish([[maybe_unused]] const PairArgs& args, T sum) {
    if constexpr (kRescales)
      return Norm::finish(args, sum);
    else
      return {slot<0>(evaluate<Finish>(cuda::bind(args.params, sum))), false};
  }

  /// Turns sums into distances. Returns a bit for each flagged pair.
  static LANEFOLD_DEVICE uint32_t finish_quad(const PairArgs& args, Quad<T>& values) {
    uint32_t flags = 0;
    LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) {
      const Distance distance = finish(args, values.at[i]);
      values.at[i] = distance.value;
      flags |= distance.flagged ? 1U << i : 0;
    }
    return flags;
  }

  /// Where a row's results from `column` on are, if four of them can be stored at once; else null.
  static LANEFOLD_DEVICE std::byte* whole_quad(const PairArgs& args, std::byte* row,
                                               int64_t column) {
    const int size = stored_size<T>(args.distance_dtype);
    std::byte* const first = row + (column * size);
    const bool whole =
        is_one_axis(args.columns) && args.space.strides[args.columns.first][kPairData] == size &&
        column + 4 <= args.columns.size && holds_quads<T>(first, args.distance_dtype);
    return whole ? first : nullptr;
  }

  /// Finishes and stores the pairs of one row with four neighbouring columns, as far as those
  /// exist. Returns a bit for each flagged pair.
  static LANEFOLD_DEVICE uint32_t write_quad(const PairArgs& args, Quad<T> distances,
                                             std::byte* row, int64_t column) {
    uint32_t flags = finish_quad(args, distances);
    const DType dtype = args.distance_dtype;
    if (std::byte* const first = whole_quad(args, row, column)) {
      store_quad(distances, first, dtype);
      return flags;
    }
    LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) {
      if (column + i < args.columns.size)
        store_value(distances.at[i], row + column_offset(args, column + i, kPairData), dtype);
      else
        flags &= ~(1U << i);
    }
    return flags;
  }

  /// The distance of a flagged pair. With a kAtOnce of 0 it needs the fewest registers.
  template <int kAtOnce = 2>
  static LANEFOLD_DEVICE T rescaled(const PairArgs& args, const Pair& pair) {
    const T largest = Norm::template largest_difference<kAtOnce>(args, pair);
    const Distance distance = Norm::settle(largest);
    if (!distance.flagged) return distance.value;
    return Norm::rescale(args, largest, Norm::scaled_sum(args, pair, 0, blocks(args), largest));
  }

  /// Computes a flagged pair again, alone, and stores it. It runs once the registers are free.
  static LANEFOLD_DEVICE void redo([[maybe_unused]] const PairArgs& args,
                                   [[maybe_unused]] int64_t batch, [[maybe_unused]] int64_t row,
                                   [[maybe_unused]] int64_t column) {
    if constexpr (kRescales) {
      // The first result was stored as part of a word, which the compiler takes for another type.
      asm volatile("" ::: "memory");
      store_value(rescaled(args, Pair(args, batch, row, column)),
                  pair_address(args, batch, row, column, kPairData), args.distance_dtype);
    }
  }

  /// Calls `visit(bit)` for each bit of `flags` that is set.
  template <class Visit>
  static LANEFOLD_DEVICE void for_each_flag(uint64_t flags, Visit visit) {
    LANEFOLD_UNROLL_BY(1) for (int bit = 0; kRescales && flags != 0; flags >>= 1, ++bit) {
      if ((flags & 1) != 0) visit(bit);
    }
  }
};

}  // namespace lanefold::detail::cuda
