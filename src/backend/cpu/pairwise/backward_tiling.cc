#include "backend/cpu/pairwise/tiling.h"

namespace lanefold::detail::cpu {
namespace {

// The features of one task.
constexpr int64_t kMostFeatures = 256;
// What the copies of the gradients may take beyond the bound that follows from the points.
constexpr int64_t kSpareBytes = int64_t{8} << 20;

// Lanes run across features where those fill them, since that needs no sums across lanes.
int64_t choose_depth(const PairGeometry& geometry, int64_t lanes) {
  const auto filled = [&](int64_t count) {
    return real_of(count) / real_of(round_up(count, lanes));
  };
  const int64_t longer = std::max(geometry.rows.size(), geometry.columns.size());
  const bool across_features =
      filled(geometry.features.size()) >= (longer < 8 * lanes ? 0.3 : 0.75) || longer < lanes;
  return across_features ? lanes : 1;
}

void choose_weight_tile(BackwardJob& job) {
  constexpr int64_t kTilePairs = 8192;
  DistanceJob& tile = job.distances;
  const PairGeometry& geometry = tile.geometry;
  // No lane of a row's sum takes more than kSumBlock terms from one tile.
  int64_t widest = kSumBlock;
  if (job.depth == 1) {
    widest *= std::min(tile.kernels.fold.lanes, 8);
    // With few rows, only the columns can be shared among tasks.
    const bool short_of_tasks = geometry.batch.size() * geometry.rows.size() < 2 * kSumBlock &&
                                geometry.pairs() >= 4 * kTilePairs &&
                                geometry.columns.size() < 4 * widest;
    if (short_of_tasks) widest = std::min(widest, 2 * kSumBlock);
  }
  tile.tile_columns = even_piece(geometry.columns.size(), widest, tile.panel_width());
  tile.tile_rows = std::min<int64_t>(power_of_two_within(kTilePairs / tile.tile_columns),
                                     job.depth > 1 ? 32 : 64);
}

// Splits rows and columns into groups, as far as the copies of the gradients fit the scratch bound.
void choose_groups(BackwardJob& job) {
  constexpr int64_t kMostTasks = 256;
  const DistanceJob& tile = job.distances;
  const PairGeometry& geometry = tile.geometry;
  const int64_t batch = geometry.batch.size();
  const double rows = real_of(geometry.rows.size());
  const double columns = real_of(geometry.columns.size());
  const double features = real_of(geometry.features.size());
  // With many features, those can be cut to occupy more threads.
  const int64_t few_tasks = features < 64 ? 64 : 16;
  // The scratch bound of a call that needs one gradient, less room for the distances. It is used
  // for both gradients too, so that `needs` cannot change the bits.
  const double budget = ((rows + columns + std::min(rows, columns)) * features) +
                        (real_of(elements_in(kSpareBytes, geometry)) / real_of(batch));
  const auto fits = [&] {
    const double compensated = job.task_columns > 8 * tile.tile_columns ? 2 : 1;
    const double row_copies = job.task_columns > tile.tile_columns || job.column_groups() > 1
                                  ? real_of(job.column_groups()) * compensated
                                  : 0;
    const double column_copies = job.row_groups() > 1 ? real_of(job.row_groups()) : 0;
    return ((row_copies * rows) + (column_copies * columns)) * features <= budget;
  };
  const auto try_halving = [&](int64_t& size, int64_t smallest, int64_t multiple) {
    if (size < 2 * smallest) return false;
    const int64_t before = std::exchange(size, round_up(ceil_div(size, 2), multiple));
    if (size < before && fits()) return true;
    size = before;
    return false;
  };

  job.task_rows = geometry.rows.size();
  job.task_columns = round_up(geometry.columns.size(), tile.tile_columns);
  // Tasks for other batches and features need no copies.
  const int64_t free_tasks =
      saturating_mul(batch, ceil_div(geometry.features.size(), kMostFeatures));
  for (int64_t tasks = free_tasks; tasks < kMostTasks;
       tasks = free_tasks * job.row_groups() * job.column_groups()) {
    // A task's copies cost as much as a few of its rows and columns do, so tasks stay large.
    const int64_t smallest =
        tasks < 4 ? kSumBlock / 2 : (tasks < few_tasks ? kSumBlock : 4 * kSumBlock);
    const auto halve_rows = [&] { return try_halving(job.task_rows, smallest, tile.tile_rows); };
    const auto halve_columns = [&] {
      return try_halving(job.task_columns, smallest, tile.tile_columns);
    };
    if (!(job.task_rows > job.task_columns ? halve_rows() || halve_columns()
                                           : halve_columns() || halve_rows()))
      break;
  }
}

// Where there is no room for enough copies, the tasks take turns at a few compensated ones.
void choose_rounds(BackwardJob& job) {
  constexpr int64_t kEnoughTasks = 64;
  constexpr int64_t kMostGroups = 128;
  if (job.groups_in_round() >= kEnoughTasks) return;
  const DistanceJob& tile = job.distances;
  const PairGeometry& geometry = tile.geometry;
  const int64_t features = geometry.features.size();
  // With many features, those can be cut too.
  const int64_t smallest = (features < 64 ? 2 : features < 512 ? 4 : 6) * kSumBlock;
  const auto cut = [&](const PairAxes& points, int64_t groups, int64_t multiple) {
    return round_up(std::max(ceil_div(points.size(), groups), smallest), multiple);
  };
  const int64_t rounds = std::min(
      ceil_div(geometry.rows.size(), cut(geometry.rows, kMostGroups, tile.tile_rows)),
      ceil_div(geometry.columns.size(), cut(geometry.columns, kMostGroups, tile.tile_columns)));
  // Each further copy of one side's gradient lets the other side have `rounds` more groups.
  const auto groups_beside = [&](const PairAxes& points) {
    const int64_t spare = elements_in(kSpareBytes, geometry) / geometry.batch.size();
    return std::min(rounds * (1 + (spare / 2 / features / points.size())), kMostGroups);
  };
  const int64_t task_rows = cut(geometry.rows, groups_beside(geometry.columns), tile.tile_rows);
  const int64_t task_columns =
      cut(geometry.columns, groups_beside(geometry.rows), tile.tile_columns);
  const int64_t row_groups = ceil_div(geometry.rows.size(), task_rows);
  const int64_t column_groups = ceil_div(geometry.columns.size(), task_columns);
  if (2 * std::max(row_groups, column_groups) <= 3 * job.row_groups() * job.column_groups()) return;
  job.task_rows = task_rows;
  job.task_columns = task_columns;
  job.rounds = std::min(row_groups, column_groups);
}

// A tile costs more to set up than all the pairs of a small batch entry do.
bool suits_lanes_across_batch(const PairGeometry& geometry, int64_t lanes) {
  constexpr double kMostTerms = 320;
  const double pairs = real_of(geometry.rows.size()) * real_of(geometry.columns.size());
  return geometry.batch.size() >= lanes && geometry.features.size() <= kSumBlock &&
         pairs * (real_of(geometry.features.size()) + 4) <= kMostTerms;
}

void tile_across_batch(BackwardJob& job, const Machine& machine) {
  constexpr int64_t kPointElements = 1024;
  DistanceJob& tile = job.distances;
  const PairGeometry& geometry = tile.geometry;
  const int64_t features = geometry.features.size();
  job.depth = 1;
  job.task_rows = geometry.rows.size();
  job.task_columns = geometry.columns.size();
  job.feature_span = job.task_features = tile.chunk_features = features;
  tile.tile_rows = 1;
  tile.tile_columns =
      round_up(std::min(geometry.batch.size(), kPointElements / features), tile.panel_width());
  const double cycles =
      pairs_of(geometry) * (kWeightCycles + (real_of(features) * 4 * kScatterCycles));
  job.workers = static_cast<int>(std::min<int64_t>(
      workers_for(cycles, machine), ceil_div(geometry.batch.size(), tile.tile_columns)));
}

}  // namespace

Tiled<BackwardJob> tile_backward(const PairGeometry& original, BackwardJob job,
                                 const Machine& machine) {
  DistanceJob& tile = job.distances;
  const int64_t lanes = tile.kernels.fold.lanes;
  // The inner loop runs along the columns, so they should not be few. But an exchange has the
  // incoming gradient transposed, which shows beside the terms of few features.
  job.depth = choose_depth(original, lanes);
  const int64_t few_columns = job.depth > 1 ? 64 : 2 * lanes;
  const bool of_differences = tile.promises.of_differences;
  job.across_batch = of_differences && suits_lanes_across_batch(original, lanes);
  const bool exchanged = of_differences && !job.across_batch &&
                         original.columns.size() < few_columns &&
                         original.rows.size() >= 2 * original.columns.size();
  tile.geometry = exchanged ? original.exchanged() : original;
  if (exchanged) std::swap(job.needs_rows, job.needs_columns);
  const PairGeometry& geometry = tile.geometry;
  const int64_t features = geometry.features.size();
  fill_in_tools(tile, machine);
  job.distance_codec =
      Codec(compute_dtype(geometry.dtype), compute_dtype(geometry.dtype), machine.target);
  job.gradient_codec = Codec(geometry.dtype, compute_dtype(geometry.dtype), machine.target);
  if (job.across_batch) {
    tile_across_batch(job, machine);
    return {job, false};
  }

  choose_weight_tile(job);
  tile.chunk_features = std::min(features, kMostFeatures);
  choose_groups(job);
  choose_rounds(job);
  tile.tile_rows = std::min(tile.tile_rows, geometry.rows.size());

  const double vectors = real_of(geometry.rows.size()) * real_of(geometry.columns.size()) *
                         real_of(round_up(features, job.depth)) / real_of(lanes);
  const double moved = real_of(geometry.rows.size() + geometry.columns.size()) * real_of(features);
  const double per_batch =
      (3 * kTileCycles) + moved + (vectors * 1.5 * term_cycles(job.kernels.term.cost));
  job.workers = workers_for(
      (real_of(geometry.batch.size()) * per_batch) + (pairs_of(geometry) * kWeightCycles), machine);

  // Features are independent once the weights are known, so they may be cut to suit the threads.
  const int64_t groups = job.groups_in_round();
  const int64_t pieces = std::max(ceil_div(features, kMostFeatures), ceil_div(job.workers, groups));
  job.task_features = round_up(ceil_div(features, pieces), job.depth);
  // Each span computes the distances again, so there are only as many as the threads call for.
  const int64_t spans = job.keeps_distances ? ceil_div(job.workers, groups) : pieces;
  job.feature_span =
      job.task_features * std::max<int64_t>(ceil_div(features, job.task_features) / spans, 1);
  job.workers = static_cast<int>(
      std::min<int64_t>(job.workers, saturating_mul(groups, job.feature_groups())));
  return {job, exchanged};
}

}  // namespace lanefold::detail::cpu
