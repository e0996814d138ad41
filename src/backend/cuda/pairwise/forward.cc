#include "backend/cuda/pairwise/launches.h"

namespace lanefold::detail::cuda {
namespace {

// For one pair, on a multiprocessor that issues 128 instructions a cycle.
constexpr double kFinishCycles = 0.2;

PairPointers forward_pointers(const RunArgs& run) {
  const void* const x2 = run.inputs.size() > 1 ? run.inputs[1] : nullptr;
  return {bytes_of(run.inputs[0]), bytes_of(x2), bytes_of(run.outputs[0])};
}

// Plans each layout, with a rough count of the cycles that one multiprocessor would spend on it.
class ForwardPlanner {
 public:
  ForwardPlanner(const PairGeometry& geometry, DType result, const BoundMetric& metric,
                 const Gpu& gpu)
      : geometry_(geometry),
        result_(result),
        metric_(metric),
        kernels_(*metric.fold->cuda),
        gpu_(gpu) {}

  Planned best() const {
    const int64_t features = geometry_.features.size();
    // Only the thin kernel takes features on several axes, or the origin as its one column.
    if (geometry_.features.rank() > 1 || geometry_.columns.size() == 1 || features == 0)
      return thin();
    if (features <= kFewFeatures) return few();
    const bool large = kernels_.large_tile.launch != nullptr && tile_cycles(128) < tile_cycles(64);
    const int side = large ? 128 : 64;
    if (thin_cycles() < tile_cycles(side)) return thin();
    return tile(side);
  }

 private:
  template <class Launches>
  Planned plan(decltype(PlanSummary::tiles) tiles, Launches launches) const {
    return plan_launches({{std::string(metric_.name), std::move(tiles)}, 0, pairs()}, launches,
                         forward_pointers);
  }

  int64_t pairs() const { return geometry_.pairs(); }
  int64_t blocks_of_features() const {
    return std::max<int64_t>(ceil_div(geometry_.features.size(), kSumBlock), 1);
  }
  int64_t tiles(int side) const {
    return geometry_.batch.size() * ceil_div(geometry_.rows.size(), side) *
           ceil_div(geometry_.columns.size(), side);
  }
  int64_t value_bytes() const { return size_of(compute_dtype(geometry_.dtype)); }
  double term_cycles() const {
    return std::max(2.0, kernels_.cost / 2.0) * real_of(value_bytes()) / 512;
  }

  double tile_cycles(int side) const {
    const double loading = (side == 64 ? 0.6 : 0.2) / 128;
    return real_of(ceil_div(tiles(side), gpu_.multiprocessors)) * side * side *
           ((real_of(geometry_.features.size()) * (term_cycles() + loading)) + kFinishCycles);
  }

  double thin_cycles() const {
    constexpr double kLoadCycles = 0.4;
    const int64_t blocks = ceil_div(saturating_mul(pairs(), blocks_of_features()), kThreads);
    return real_of(ceil_div(blocks, gpu_.multiprocessors)) * kThreads *
           real_of(std::min(geometry_.features.size(), kSumBlock) + 4) *
           (term_cycles() + kLoadCycles);
  }

  Planned few() const {
    auto args = args_for<FewArgs>(geometry_, result_, metric_);
    const int64_t groups = ceil_div(args.columns.size, kFewColumns);
    const int64_t per_row = args.batch.size * groups;
    args.strip = static_cast<int>(
        std::clamp<int64_t>(per_row * args.rows.size / (busy_threads(gpu_) / 2), 1, 16));
    args.strips = divisor_of(ceil_div(args.rows.size, args.strip));
    args.column_groups = divisor_of(groups);
    args.threads = per_row * args.strips.value;
    const Launch few{"few_features", kernels_.few, ceil_div(args.threads, kThreads)};
    return plan({{"x1_rows", args.strip}, {"x2_rows", kFewColumns}},
                [=](Arena& /*arena*/, auto launch) { launch(few, args); });
  }

  Planned tile(int side) const {
    auto args = args_for<TileArgs>(geometry_, result_, metric_);
    const Kernel& kernel = side == 64 ? kernels_.tile : kernels_.large_tile;
    args.row_tiles = divisor_of(ceil_div(args.rows.size, side));
    args.column_tiles = divisor_of(ceil_div(args.columns.size, side));
    args.tiles = tiles(side);
    args.levels = ceil_log2(blocks_of_features());
    int64_t blocks = args.tiles;
    if (args.levels > 0) {
      // Each block needs a tree, so there are only as many as can run at once.
      const int64_t resident =
          std::clamp<int64_t>(gpu_.shared_bytes_per_multiprocessor / kernel.shared_bytes, 1, 2);
      blocks = std::min({blocks, gpu_.multiprocessors * resident,
                         kScratchBytes / (args.levels * value_bytes() * side * side)});
    }
    const Launch tiled{"tile", kernel, blocks};
    return plan({{"x1_rows", side}, {"x2_rows", side}}, [=](Arena& arena, auto launch) {
      TileArgs with_trees = args;
      with_trees.tree = take_values(arena, args, tiled.grid() * args.levels * side * side);
      launch(tiled, with_trees);
    });
  }

  Planned thin() const {
    using Phase = ThinArgs::Phase;
    auto args = args_for<ThinArgs>(geometry_, result_, metric_);
    args.row_count = divisor_of(args.rows.size);
    args.column_count = divisor_of(args.columns.size);
    const bool by_columns = args.columns.size > 1;
    const PairOperand varying = by_columns ? kColumnData : kRowData;
    args.team_is_adjacent =
        pairs() == 1 ||
        std::abs(geometry_.features.inner_strides()[varying]) <=
            std::abs((by_columns ? geometry_.columns : geometry_.rows).inner_strides()[varying]);

    const int64_t blocks = blocks_of_features();
    const int64_t needed = power_of_two_from(ceil_div(busy_threads(gpu_), pairs()));
    const int64_t widest = args.team_is_adjacent
                               ? kThreads
                               : kThreads / std::min<int64_t>(power_of_two_from(pairs()), 32);
    const int64_t team = std::min({needed, widest, power_of_two_from(blocks)});
    args.team = static_cast<int>(team);
    args.share = power_of_two_from(ceil_div(blocks, team));
    // Segments take four launches, which only a long share repays.
    if (args.share > 4 && team < needed)
      args.share = std::max<int64_t>(args.share * team / (4 * needed), 1);
    const int64_t segments = ceil_div(blocks, team * args.share);
    args.segments = divisor_of(segments);
    args.units = ceil_div(pairs(), kThreads / team) * segments;

    ThinArgs closing = args;
    closing.team = static_cast<int>(std::min<int64_t>(power_of_two_from(segments), kThreads));
    closing.team_is_adjacent = true;
    closing.share = power_of_two_from(ceil_div(segments, closing.team));
    closing.units = ceil_div(pairs(), kThreads / closing.team);
    const int64_t split_pairs = segments > 1 ? pairs() : 0;
    const auto launches = [=, kernels = kernels_](Arena& arena, auto launch) {
      std::byte* const sums = take_values(arena, args, split_pairs * segments);
      std::byte* const largest = take_values(arena, args, split_pairs * segments);
      std::byte* const scales = take_values(arena, args, split_pairs);
      const auto pass = [&](std::string_view name, ThinArgs given, Phase phase) {
        given.phase = phase;
        given.partial_sums = sums;
        given.partial_largest = largest;
        given.scales = scales;
        launch(Launch{name, kernels.thin, given.units}, given);
      };
      if (segments == 1) return pass("thin", args, Phase::kWhole);
      pass("thin_fold", args, Phase::kFold);
      pass("thin_finish", closing, Phase::kFinish);
      if (!kernels.rescales) return;
      pass("thin_fold_scaled", args, Phase::kFoldScaled);
      pass("thin_rescale", closing, Phase::kRescale);
    };
    return plan({{"threads_per_pair", team}, {"segments", segments}}, launches);
  }

  const PairGeometry& geometry_;
  DType result_;
  const BoundMetric& metric_;
  const MetricKernels& kernels_;
  const Gpu& gpu_;
};

}  // namespace

Planned CudaBackend::distances(const BoundMetric& metric, const PairGeometry& geometry,
                               DType result) const {
  require(metric.fold->cuda->thin);
  if (geometry.converted_from[kRowData] || geometry.converted_from[kColumnData]) return nullptr;
  return ForwardPlanner(geometry, result, metric, gpu_).best();
}

}  // namespace lanefold::detail::cuda
