#include "backend/cuda/pairwise/tiling.h"

#include "backend/cuda/tiling.h"

namespace lanefold::detail {
namespace {

using cuda::divisor_of;
using cuda::kThreads;

// Of the 256 MiB that a call may take, beside the size of its tensors.
constexpr int64_t kScratchBytes = int64_t{96} << 20;

// For one pair, on a multiprocessor that issues 128 instructions a cycle.
constexpr double kFinishCycles = 0.2;

double real(int64_t count) { return static_cast<double>(count); }

template <class Args>
Args args_for(const PairGeometry& geometry, DType distances, const cuda::BoundMetric& metric) {
  Args args{};
  args.batch = cuda::add_group(args.space, {}, geometry.batch);
  args.rows = cuda::add_group(args.space, args.batch, geometry.rows);
  args.columns = cuda::add_group(args.space, args.rows, geometry.columns);
  args.features = cuda::add_group(args.space, args.columns, geometry.features);
  args.dtype = geometry.dtype;
  args.distance_dtype = distances;
  args.root = metric.root;
  std::copy(metric.step_params.begin(), metric.step_params.end(), args.step_params);
  std::copy(metric.finish_params.begin(), metric.finish_params.end(), args.finish_params);
  return args;
}

// Plans each layout, with a rough count of the cycles that one multiprocessor would spend on it.
class ForwardPlanner {
 public:
  ForwardPlanner(const PairGeometry& geometry, DType result, const cuda::BoundMetric& metric,
                 const Gpu& gpu)
      : geometry_(geometry),
        result_(result),
        metric_(metric),
        kernels_(*metric.kernels),
        gpu_(gpu) {}

  cuda::ForwardJob best() const {
    const int64_t features = geometry_.features.size();
    // Only the thin kernel takes features on several axes, or the origin as its one column.
    if (geometry_.features.rank() > 1 || geometry_.columns.size() == 1 || features == 0)
      return thin();
    if (features <= cuda::kFewFeatures) return few();
    const bool large = kernels_.large_tile.launch != nullptr && tile_cycles(128) < tile_cycles(64);
    const int side = large ? 128 : 64;
    if (thin_cycles() < tile_cycles(side)) return thin();
    return tile(side);
  }

 private:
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
    return std::max(2.0, kernels_.cost / 2.0) * real(value_bytes()) / 512;
  }

  double tile_cycles(int side) const {
    const double loading = (side == 64 ? 0.6 : 0.2) / 128;
    return real(ceil_div(tiles(side), gpu_.multiprocessors)) * side * side *
           ((real(geometry_.features.size()) * (term_cycles() + loading)) + kFinishCycles);
  }

  double thin_cycles() const {
    constexpr double kLoadCycles = 0.4;
    const int64_t blocks = ceil_div(saturating_mul(pairs(), blocks_of_features()), kThreads);
    return real(ceil_div(blocks, gpu_.multiprocessors)) * kThreads *
           real(std::min(geometry_.features.size(), kSumBlock) + 4) * (term_cycles() + kLoadCycles);
  }

  cuda::FewJob few() const {
    auto args = args_for<cuda::FewArgs>(geometry_, result_, metric_);
    const int64_t groups = ceil_div(args.columns.size, cuda::kFewColumns);
    const int64_t per_row = args.batch.size * groups;
    args.strip = static_cast<int>(
        std::clamp<int64_t>(per_row * args.rows.size / (busy_threads(gpu_) / 2), 1, 16));
    args.strips = divisor_of(ceil_div(args.rows.size, args.strip));
    args.column_groups = divisor_of(groups);
    args.threads = per_row * args.strips.value;
    return {{"few_features", kernels_.few, ceil_div(args.threads, kThreads)}, args};
  }

  cuda::TileJob tile(int side) const {
    auto args = args_for<cuda::TileArgs>(geometry_, result_, metric_);
    const cuda::Kernel& kernel = side == 64 ? kernels_.tile : kernels_.large_tile;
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
    return {{"tile", kernel, blocks}, args, side};
  }

  cuda::ThinJob thin() const {
    using Phase = cuda::ThinArgs::Phase;
    auto args = args_for<cuda::ThinArgs>(geometry_, result_, metric_);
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
    cuda::ThinJob job{
        .passes = {}, .pairs = pairs(), .segments = ceil_div(blocks, team * args.share)};
    args.segments = divisor_of(job.segments);
    args.units = ceil_div(pairs(), kThreads / team) * job.segments;

    cuda::ThinArgs closing = args;
    closing.team = static_cast<int>(std::min<int64_t>(power_of_two_from(job.segments), kThreads));
    closing.team_is_adjacent = true;
    closing.share = power_of_two_from(ceil_div(job.segments, closing.team));
    closing.units = ceil_div(pairs(), kThreads / closing.team);
    const auto add = [&](std::string_view name, cuda::ThinArgs& pass, Phase phase) {
      pass.phase = phase;
      job.passes.push_back({{name, kernels_.thin, pass.units}, pass});
    };
    if (job.segments == 1) {
      add("thin", args, Phase::kWhole);
      return job;
    }
    add("thin_fold", args, Phase::kFold);
    add("thin_finish", closing, Phase::kFinish);
    if (kernels_.rescales) {
      add("thin_fold_scaled", args, Phase::kFoldScaled);
      add("thin_rescale", closing, Phase::kRescale);
    }
    return job;
  }

  const PairGeometry& geometry_;
  DType result_;
  const cuda::BoundMetric& metric_;
  const cuda::MetricKernels& kernels_;
  const Gpu& gpu_;
};

}  // namespace

cuda::ForwardJob gpu_forward(const PairGeometry& geometry, DType result,
                             const cuda::BoundMetric& metric, const Gpu& gpu) {
  return ForwardPlanner(geometry, result, metric, gpu).best();
}

cuda::GradientJob gpu_gradient(const PairGeometry& geometry, const cuda::BoundMetric& metric,
                               const cuda::BoundGradient& gradient, const Gpu& gpu) {
  using cuda::kGradientSquare;
  using cuda::kGradientTile;
  const DType computed = compute_dtype(geometry.dtype);
  cuda::GradientJob job{*gradient.kernels,
                        args_for<cuda::GradientArgs>(geometry, computed, metric)};
  cuda::GradientArgs& args = job.args;
  std::copy(gradient.term_params.begin(), gradient.term_params.end(), args.term_params);
  args.p = gradient.p;
  const int64_t feature_threads = std::min<int64_t>(
      power_of_two_from(ceil_div(args.features.size, kGradientSquare)), cuda::kGradientTeam);
  args.feature_threads = static_cast<int>(feature_threads);
  args.incoming_runs_down = std::abs(geometry.rows.inner_strides()[kPairData]) <
                            std::abs(geometry.columns.inner_strides()[kPairData]);
  args.row_count = divisor_of(args.rows.size);
  args.feature_count = divisor_of(args.features.size);
  args.row_tiles = divisor_of(ceil_div(args.rows.size, kGradientTile));
  args.feature_tiles = divisor_of(ceil_div(args.features.size, feature_threads * kGradientSquare));
  const int64_t tiles = args.batch.size * args.row_tiles.value * args.feature_tiles.value;

  // With few rows, the columns are split between blocks, as far as the partial sums fit.
  const int64_t wanted = ceil_div(int64_t{8} * gpu.multiprocessors, tiles);
  const int64_t room = kScratchBytes / size_of(computed) / 2 / job.values();
  const int64_t splits = std::max<int64_t>(std::min(wanted, room), 1);
  args.split_columns = round_up(ceil_div(args.columns.size, splits), int64_t{4} * kGradientTile);
  args.splits = divisor_of(ceil_div(args.columns.size, args.split_columns));
  args.tiles = tiles * args.splits.value;
  return job;
}

}  // namespace lanefold::detail
