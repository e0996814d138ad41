#include "backend/cuda/pairwise/launches.h"

namespace lanefold::detail::cuda {
namespace {

// For the rows of `geometry`, which are those of x2 if `exchanged`.
Planned plan_gradient(const PairGeometry& geometry, const BoundMetric& metric, bool exchanged,
                      bool scaled_down, const Gpu& gpu) {
  const DType computed = compute_dtype(geometry.dtype);
  auto args = args_for<GradientArgs>(geometry, computed, metric);
  std::ranges::copy(metric.slope_params, args.slope_params);
  args.scaled_down = scaled_down;
  args.root_degree = metric.promises.root_degree;
  const int64_t values = args.batch.size * args.rows.size * args.features.size;
  const int64_t feature_threads = std::min<int64_t>(
      power_of_two_from(ceil_div(args.features.size, kGradientSquare)), kGradientTeam);
  args.feature_threads = static_cast<int>(feature_threads);
  args.incoming_runs_down = std::abs(geometry.rows.inner_strides()[kPairData]) <
                            std::abs(geometry.columns.inner_strides()[kPairData]);
  args.row_count = divisor_of(args.rows.size);
  args.feature_count = divisor_of(args.features.size);
  const auto pointers = [exchanged](const RunArgs& run) {
    const PairPointers data = gradient_pointers(run);
    return exchanged ? PairGeometry::exchange(data) : data;
  };
  // A block for each such batch entry would be nearly idle.
  if (args.batch.size >= 8 && args.rows.size * args.columns.size <= 2 * kSumBlock &&
      args.columns.size <= kSumBlock) {
    const Launch tiny{"tiny_gradient", metric.slope->cuda->tiny, ceil_div(values, kThreads)};
    return plan_launches(
        {{std::string(metric.name), {{exchanged ? "x1_splits" : "x2_splits", 1}}},
         0,
         geometry.pairs()},
        [=](Arena& /*arena*/, auto launch) { launch(tiny, args); }, pointers);
  }
  args.row_tiles = divisor_of(ceil_div(args.rows.size, kGradientTile));
  args.feature_tiles = divisor_of(ceil_div(args.features.size, feature_threads * kGradientSquare));
  const int64_t tiles = args.batch.size * args.row_tiles.value * args.feature_tiles.value;

  // With few rows, the columns are split between blocks, as far as the partial sums fit.
  const int64_t wanted = ceil_div(int64_t{8} * gpu.multiprocessors, tiles);
  const int64_t room = kScratchBytes / size_of(computed) / 2 / values;
  const int64_t splits = std::max<int64_t>(std::min(wanted, room), 1);
  args.split_columns = round_up(ceil_div(args.columns.size, splits), int64_t{4} * kGradientTile);
  args.splits = divisor_of(ceil_div(args.columns.size, args.split_columns));
  args.tiles = tiles * args.splits.value;

  const auto launches = [=, kernels = *metric.slope->cuda](Arena& arena, auto launch) {
    const bool is_split = args.splits.value > 1;
    const bool may_flag = kernels.repair.launch != nullptr;
    GradientArgs given = args;
    given.partials = take_values(arena, args, is_split ? 2 * args.splits.value * values : 0);
    given.flags = may_flag ? arena.take<uint8_t>(args.tiles) : nullptr;
    launch(Launch{"gradient", kernels.terms, args.tiles}, given);
    // Nearly always the repair only reads the flags, so a small grid does.
    if (may_flag)
      launch(Launch{"general_gradient", kernels.repair, std::min<int64_t>(args.tiles, 1024)},
             given);
    if (is_split) launch(Launch{"close", kernels.close, ceil_div(values, kThreads)}, given);
  };
  PlanSummary summary{std::string(metric.name),
                      {{"rows", kGradientTile},
                       {"features", feature_threads * kGradientSquare},
                       {exchanged ? "x1_splits" : "x2_splits", args.splits.value}}};
  return plan_launches({std::move(summary), 0, geometry.pairs()}, launches, pointers);
}

Planned plan_gradients(const PairSpecs& specs, const BoundMetric& metric, bool scaled_down,
                       const Gpu& gpu) {
  const PairGeometry geometry = make_geometry(specs);
  if (specs[kColumnGradient] == nullptr)
    return plan_gradient(geometry, metric, false, scaled_down, gpu);
  Planned columns = plan_gradient(geometry.exchanged(), metric, true, scaled_down, gpu);
  if (specs[kRowGradient] == nullptr) return columns;
  Planned rows = plan_gradient(geometry, metric, false, scaled_down, gpu);
  Outline outline{rows->summary(), std::max(rows->workspace_bytes(), columns->workspace_bytes()),
                  geometry.pairs()};
  include(outline.summary, columns->summary());
  outline.summary.tiles.push_back(columns->summary().tiles.back());
  return planned(std::move(outline),
                 [first = std::move(rows), second = std::move(columns)](const RunArgs& run) {
                   first->run(run);
                   second->run(run);
                 });
}

}  // namespace

Planned CudaBackend::gradients(const BoundMetric& metric, const PairSpecs& specs,
                               bool scaled_down) const {
  require(metric.slope->cuda->terms);
  for (const PairOperand input : {kRowData, kColumnData, kPairData}) {
    if (specs[input]->dtype != gradient_dtype(specs)) return nullptr;
  }
  if (!metric.slope_reads_distance() || specs[kDistances] != nullptr)
    return plan_gradients(specs, metric, scaled_down, gpu_);
  // The kernels read all distances from one matrix, which must fit the scratch bound.
  if (distances_outgrow_gradient(specs, 2 * kScratchBytes)) return nullptr;
  const TensorSpec matrix = distance_matrix(specs);
  PairSpecs with_matrix = specs;
  with_matrix[kDistances] = &matrix;
  const PairGeometry pairs = make_geometry({specs[kRowData], specs[kColumnData], &matrix});
  return in_turn(distances(metric, pairs, matrix.dtype), matrix,
                 plan_gradients(with_matrix, metric, scaled_down, gpu_));
}

}  // namespace lanefold::detail::cuda
