// The pairwise schedule where panels would not be reused: few pairs, or few rows on one side.
// Threads read straight from memory, and take whole branches of a pair's tree, so the bits stay the
// same.
#pragma once

#include "lanefold/detail/cuda/metric.h"

namespace lanefold::detail::cuda {

template <class Request>
struct ThinKernel : KernelBody<ThinArgs> {
  using M = MetricParts<Request>;
  using T = typename M::T;
  using Phase = ThinArgs::Phase;

  /// Memory is the limit here, so the largest difference is found on the way, in case it is needed.
  struct Partial {
    T sum;
    T largest;
  };
  struct Shared {
    Partial partials[kThreads];
  };

  /// One thread's share of one pair. The leaves are blocks of features, or in a closing phase, the
  /// segments' partial results.
  struct Work {
    const Args& args;
    bool closing;
    int member;
    int unit;
    int64_t pair_index;
    int64_t segment = 0;
    int64_t batch, row, column;
    /// The leaves from the team's first one on, and this thread's run of them.
    int64_t team_leaves;
    int64_t first_leaf;
    int64_t leaves;
    bool exists;

    LANEFOLD_DEVICE Work(const Args& call, int64_t group)
        : args(call), closing(call.phase == Phase::kFinish || call.phase == Phase::kRescale) {
      const int teams = kThreads / args.team;
      member = args.team_is_adjacent ? thread_index() % args.team : thread_index() / teams;
      unit = args.team_is_adjacent ? 1 : teams;
      if (!closing) segment = take_digit(group, args.segments);
      pair_index = (group * teams) +
                   (args.team_is_adjacent ? thread_index() / args.team : thread_index() % teams);
      batch = pair_index;
      column = take_digit(batch, args.column_count);
      row = take_digit(batch, args.row_count);
      exists = batch < args.batch.size;
      const int64_t before = segment * args.team * args.share;
      team_leaves = exists ? (closing ? args.segments.value : M::blocks(args)) - before : 0;
      first_leaf = before + (member * args.share);
      leaves = smaller(team_leaves - (member * args.share), args.share);
    }

    LANEFOLD_DEVICE bool leads() const { return exists && member == 0; }
    LANEFOLD_DEVICE T& partial(std::byte* partials, int64_t index) const {
      return reinterpret_cast<T*>(partials)[(pair_index * args.segments.value) + index];
    }
    LANEFOLD_DEVICE T& scale() const { return reinterpret_cast<T*>(args.scales)[pair_index]; }
    LANEFOLD_DEVICE void store(T distance) const {
      store_value(distance, pair_address(args, batch, row, column, kPairData), args.distance_dtype);
    }
  };

  static LANEFOLD_DEVICE T larger([[maybe_unused]] T largest, [[maybe_unused]] T x,
                                  [[maybe_unused]] T y) {
    if constexpr (M::kRescales)
      return M::Norm::largest(largest, x, y);
    else
      return 0;
  }

  static LANEFOLD_DEVICE Partial read_partials(const Work& work) {
    Partial partial{0, 0};
    partial.sum = M::merge_all(work.leaves, [&](int64_t leaf) {
      partial.largest = larger(partial.largest,
                               work.partial(work.args.partial_largest, work.first_leaf + leaf), 0);
      return work.partial(work.args.partial_sums, work.first_leaf + leaf);
    });
    return partial;
  }

  static LANEFOLD_DEVICE Partial fold(const Work& work) {
    Partial partial{0, 0};
    partial.sum = M::template fold_blocks<M::kQuads>(
        work.args, Pair(work.args, work.batch, work.row, work.column), work.first_leaf, work.leaves,
        [&](T sum, T x, T y) {
          partial.largest = larger(partial.largest, x, y);
          return M::step(work.args, sum, x, y);
        });
    return partial;
  }

  // Every member gets the team's result.
  static LANEFOLD_DEVICE Partial merge_team(const Work& work, Partial partial, Shared& shared) {
    const int team = work.args.team;
    if (team == 1) return partial;
    barrier();
    shared.partials[thread_index()] = partial;
    barrier();
    LANEFOLD_UNROLL_BY(1) for (int apart = 1; apart < team; apart *= 2) {
      if ((work.member & ((2 * apart) - 1)) == 0 &&
          (work.member + apart) * work.args.share < work.team_leaves) {
        const Partial later = shared.partials[thread_index() + (apart * work.unit)];
        partial = {M::merge(partial.sum, later.sum), larger(partial.largest, later.largest, 0)};
        shared.partials[thread_index()] = partial;
      }
      barrier();
    }
    return shared.partials[thread_index() - (work.member * work.unit)];
  }

  // Returns what the pair's differences must be divided by, or 0 if it is done.
  static LANEFOLD_DEVICE T first_pass(const Work& work, Shared& shared) {
    const Args& args = work.args;
    Partial partial{0, 0};
    if (work.leaves > 0) partial = work.closing ? read_partials(work) : fold(work);
    partial = merge_team(work, partial, shared);
    if (args.phase == Phase::kFold) {
      if (work.leads()) {
        work.partial(args.partial_sums, work.segment) = partial.sum;
        work.partial(args.partial_largest, work.segment) = partial.largest;
      }
      return 0;
    }
    typename M::Distance distance = M::finish(args, partial.sum);
    if constexpr (M::kRescales) {
      if (distance.flagged) distance = M::Norm::settle(partial.largest);
    }
    if (work.leads()) work.store(distance.value);
    const T scale = distance.flagged ? partial.largest : 0;
    if (args.phase == Phase::kWhole) return scale;
    if (work.leads()) work.scale() = scale;
    return 0;
  }

  static LANEFOLD_DEVICE void scaled_pass(const Work& work, T scale, Shared& shared) {
    const Args& args = work.args;
    Partial partial{0, 0};
    if (scale > 0 && work.leaves > 0) {
      partial.sum = work.closing
                        ? read_partials(work).sum
                        : M::Norm::scaled_sum(args, Pair(args, work.batch, work.row, work.column),
                                              work.first_leaf, work.leaves, scale);
    }
    partial = merge_team(work, partial, shared);
    if (!(scale > 0 && work.leads())) return;
    if (args.phase == Phase::kFoldScaled)
      work.partial(args.partial_sums, work.segment) = partial.sum;
    else
      work.store(M::Norm::rescale(args, scale, partial.sum));
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    LANEFOLD_UNROLL_BY(1)
    for (int64_t unit = block_index(); unit < args.units; unit += block_count()) {
      const Work work(args, unit);
      const bool scaling = args.phase == Phase::kFoldScaled || args.phase == Phase::kRescale;
      [[maybe_unused]] const T scale = !scaling      ? first_pass(work, shared)
                                       : work.exists ? work.scale()
                                                     : 0;
      if constexpr (M::kRescales) {
        if (barrier_any(scale > 0)) scaled_pass(work, scale, shared);
      }
    }
  }
};

}  // namespace lanefold::detail::cuda
