#include "plan/pair_tiling.h"

#include "plan/workers.h"

namespace lanefold::detail {
namespace {

// Estimates, in cycles. They choose between layouts and thread counts, so rough ones do.
constexpr double kPackCycles = 1.5;     // to transpose one vector
constexpr double kLatencyCycles = 2;    // for one vector of terms, with no other row to overlap
constexpr double kScatterCycles = 1.5;  // to move one strided element
constexpr double kTileCycles = 400;     // to set up a tile
constexpr double kResultCycles = 0.75;  // to write one distance
constexpr double kWeightCycles = 2;     // to read one pair's gradient and weigh it

// The columns of a forward tile whose sums stay in the nearest cache.
constexpr int64_t kWidestTile = 1024;
// The features of one backward task.
constexpr int64_t kMostFeatures = 256;

double term_cycles(int cost) { return std::max(0.75, cost / 4.0); }
double real(int64_t count) { return static_cast<double>(count); }
double pairs_of(const PairGeometry& geometry) {
  return real(geometry.batch.size()) * real(geometry.rows.size()) * real(geometry.columns.size());
}

double outer_cycles(const PairGeometry& geometry, const cpu::DistanceKernels& kernels,
                    DType result) {
  const cpu::FoldKernel& fold = kernels.fold;
  const int64_t rows = geometry.rows.size();
  const int64_t columns = geometry.columns.size();
  const int64_t lone_rows = rows % fold.tile_rows;
  const double term = term_cycles(fold.cost);
  const double vectors =
      real(ceil_div(columns, int64_t{fold.lanes} * cpu::kPanelVectors) * cpu::kPanelVectors);
  const double per_feature = kPackCycles + (real(rows - lone_rows) * term) +
                             (real(lone_rows) * std::max(term, kLatencyCycles));
  const bool streams = columns >= kernels.finish.step &&
                       geometry.columns.inner_strides()[kPairData] == size_of(result);
  const double finish = (vectors * 2 * term_cycles(kernels.finish.cost)) +
                        (streams ? 0 : real(columns) * kScatterCycles);
  return real(geometry.batch.size()) *
         (kTileCycles + (vectors * real(geometry.features.size()) * per_feature) +
          (real(rows) * finish));
}

double paired_cycles(const PairGeometry& geometry, const cpu::FoldKernel& fold) {
  const double pairs = pairs_of(geometry);
  const double per_feature = (2 * kPackCycles) + std::max(term_cycles(fold.cost), kLatencyCycles);
  return kTileCycles + (pairs * (16 + (real(geometry.features.size()) * per_feature / fold.lanes)));
}

void fill_in_tools(cpu::DistanceJob& job, const Machine& machine) {
  const DType computed = compute_dtype(job.geometry.dtype);
  job.codec = cpu::Codec(job.geometry.dtype, computed, machine.target);
  job.transpose = cpu::transpose_for(computed, machine.target);
}

// The elements of the compute type that fill a share of a cache.
int64_t elements_in(int64_t bytes, const PairGeometry& geometry) {
  return bytes / size_of(compute_dtype(geometry.dtype));
}

int64_t task_count(const cpu::ForwardJob& job) {
  const PairGeometry& geometry = job.distances.geometry;
  return geometry.batch.size() * ceil_div(geometry.rows.size(), job.task_rows) *
         ceil_div(geometry.columns.size(), job.distances.tile_columns);
}

void choose_forward_tiles(cpu::ForwardJob& job, int64_t widest, const Machine& machine) {
  constexpr int64_t kLongestChunk = 1024;

  constexpr int64_t kRowsPerPacking = 128;
  cpu::DistanceJob& tile = job.distances;
  const PairGeometry& geometry = tile.geometry;
  const int64_t width = tile.panel_width();
  const int64_t strip = tile.kernels.fold.tile_rows;
  const int64_t rows = geometry.rows.size();
  const int64_t columns = geometry.columns.size();
  const int64_t features = std::max<int64_t>(geometry.features.size(), 1);
  const int64_t sums = elements_in(machine.l1_bytes / 2, geometry);

  // Panels that many strips reuse live in the second-level cache; others stay in the first.
  tile.chunk_features = features <= kLongestChunk ? features : kLongestChunk / 2;
  // Where memory runs across the columns, tiles are wide and shallow so that it is read in runs.
  const bool across = !tile.paired && rows <= 2 * strip && features > kSumBlock &&
                      geometry.columns.inner_strides()[kColumnData] == size_of(geometry.dtype);
  if (across) tile.chunk_features = kSumBlock;
  const int64_t packed = rows > 2 * strip || across ? elements_in(machine.l2_bytes / 4, geometry)
                                                    : sums / (tile.paired ? 2 : 1);
  tile.tile_columns = even_piece(
      columns, std::clamp(round_down(packed / tile.chunk_features, width), width, widest), width);

  const int64_t wanted = job.workers > 1 ? job.workers * kTasksPerWorker : 1;
  job.task_rows = rows;
  const auto halve = [](int64_t size, int64_t multiple) {
    return round_up(ceil_div(size, 2), multiple);
  };
  while (task_count(job) < wanted && job.task_rows >= 2 * kRowsPerPacking)
    job.task_rows = halve(job.task_rows, strip);
  while (task_count(job) < wanted && tile.tile_columns >= 2 * width &&
         tile.tile_columns * features >= 4096) {
    tile.tile_columns = halve(tile.tile_columns, width);
  }
  while (task_count(job) < job.workers && features <= kLongestChunk && job.task_rows > strip)
    job.task_rows = halve(job.task_rows, strip);

  // Columns packed in several chunks are packed again for each tile, so those tiles are tall.
  const int64_t tallest =
      features > kLongestChunk
          ? kRowsPerPacking
          : std::clamp(round_down(sums / tile.tile_columns, strip), strip, kRowsPerPacking);
  tile.tile_rows = std::min(job.task_rows, tallest);

  if (task_count(job) < std::min<int64_t>(wanted, int64_t{2} * job.workers) &&
      features > kLongestChunk) {
    const int64_t blocks = power_of_two_within(features / kSumBlock / wanted);
    // A segment should fill the lanes when those run across its blocks.
    const bool spreads = tile.paired && features >= width * kSumBlock * job.workers;
    job.segment_features = std::max(blocks, spreads ? width : 1) * kSumBlock;
  }
  const int64_t tasks =
      job.segment_features != 0 ? ceil_div(features, job.segment_features) : task_count(job);
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, tasks));
}

void finish_forward(cpu::ForwardJob& job, DType result, double cycles, int64_t widest,
                    const Machine& machine) {
  fill_in_tools(job.distances, machine);
  job.result_dtype = result;
  job.result_codec = cpu::Codec(result, compute_dtype(result), machine.target);
  job.result_columns = job.distances.geometry.columns.only(kPairData);
  job.workers = workers_for(cycles + (pairs_of(job.distances.geometry) * kResultCycles), machine);
  choose_forward_tiles(job, widest, machine);
}

// Lanes run across features where those fill them, since that needs no sums across lanes.
int64_t choose_depth(const PairGeometry& geometry, int64_t lanes) {
  const auto filled = [&](int64_t count) { return real(count) / real(round_up(count, lanes)); };
  const int64_t longer = std::max(geometry.rows.size(), geometry.columns.size());
  const bool across_features =
      filled(geometry.features.size()) >= (longer < 8 * lanes ? 0.3 : 0.75) || longer < lanes;
  return across_features ? lanes : 1;
}

void choose_weight_tile(cpu::BackwardJob& job) {
  constexpr int64_t kTilePairs = 8192;
  cpu::DistanceJob& tile = job.distances;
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
void choose_groups(cpu::BackwardJob& job) {
  constexpr int64_t kMostTasks = 256;
  const cpu::DistanceJob& tile = job.distances;
  const PairGeometry& geometry = tile.geometry;
  const int64_t batch = geometry.batch.size();
  const double rows = real(geometry.rows.size());
  const double columns = real(geometry.columns.size());
  const double features = real(geometry.features.size());
  // With many features, those can be cut to occupy more threads.
  const int64_t few_tasks = features < 64 ? 64 : 16;
  // The bound with one gradient, less room for the distances. `needs` must not change the bits.
  const double budget = ((rows + columns + std::min(rows, columns)) * features) +
                        (real(elements_in(int64_t{8} << 20, geometry)) / real(batch));
  const auto fits = [&] {
    const double compensated = job.task_columns > 8 * tile.tile_columns ? 2 : 1;
    const double row_copies = job.task_columns > tile.tile_columns || job.column_groups() > 1
                                  ? real(job.column_groups()) * compensated
                                  : 0;
    const double column_copies = job.row_groups() > 1 ? real(job.row_groups()) : 0;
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

}  // namespace

Tiled<cpu::ForwardJob> tile_forward(const PairGeometry& geometry,
                                    const cpu::DistanceKernels& kernels, DType result,
                                    const Machine& machine) {
  Tiled<cpu::ForwardJob> tiled;
  cpu::DistanceJob& tile = tiled.job.distances;
  tile.geometry = geometry;
  tile.kernels = kernels;
  double cycles = outer_cycles(geometry, kernels, result);
  if (kernels.symmetric) {
    const PairGeometry exchanged = geometry.exchanged();
    if (const double other = outer_cycles(exchanged, kernels, result); other < 0.9 * cycles) {
      cycles = other;
      tile.geometry = exchanged;
      tiled.exchanged = true;
    }
  }
  if (const double other = paired_cycles(geometry, kernels.fold); other < cycles) {
    cycles = other;
    tile.geometry = geometry.flattened();
    tile.paired = true;
    tiled.exchanged = false;
  }
  // Memory takes a large result fastest in whole rows.
  const bool long_rows = !tile.paired && !tiled.exchanged && geometry.rows.size() >= kSumBlock;
  finish_forward(tiled.job, result, cycles, long_rows ? 8 * kWidestTile : kWidestTile, machine);
  return tiled;
}

cpu::ForwardJob tile_outer(const PairGeometry& geometry, const cpu::DistanceKernels& kernels,
                           const Machine& machine) {
  cpu::ForwardJob job;
  job.distances.geometry = geometry;
  job.distances.kernels = kernels;
  finish_forward(job, geometry.dtype, outer_cycles(geometry, kernels, geometry.dtype), kWidestTile,
                 machine);
  return job;
}

Tiled<cpu::BackwardJob> tile_backward(const PairGeometry& original, cpu::BackwardJob job,
                                      const Machine& machine) {
  cpu::DistanceJob& tile = job.distances;
  const int64_t lanes = tile.kernels.fold.lanes;
  // The inner loop runs along the columns, so they should not be few. But an exchange has the
  // incoming gradient transposed, which shows beside the terms of few features.
  job.depth = choose_depth(original, lanes);
  const int64_t few_columns = job.depth > 1 ? 64 : 2 * lanes;
  const bool exchanged =
      original.columns.size() < few_columns && original.rows.size() >= 2 * original.columns.size();
  tile.geometry = exchanged ? original.exchanged() : original;
  if (exchanged) std::swap(job.needs_rows, job.needs_columns);
  const PairGeometry& geometry = tile.geometry;
  const int64_t features = geometry.features.size();
  fill_in_tools(tile, machine);
  job.distance_codec =
      cpu::Codec(compute_dtype(geometry.dtype), compute_dtype(geometry.dtype), machine.target);

  choose_weight_tile(job);
  tile.chunk_features = std::min(features, kMostFeatures);
  choose_groups(job);
  tile.tile_rows = std::min(tile.tile_rows, geometry.rows.size());

  const double vectors = real(geometry.rows.size()) * real(geometry.columns.size()) *
                         real(round_up(features, job.depth)) / real(lanes);
  const double moved = real(geometry.rows.size() + geometry.columns.size()) * real(features);
  const double per_batch =
      (3 * kTileCycles) + moved + (vectors * 1.5 * term_cycles(job.kernels.term.cost));
  job.workers = workers_for(
      (real(geometry.batch.size()) * per_batch) + (pairs_of(geometry) * kWeightCycles), machine);

  // Features are independent once the weights are known, so they may be cut to suit the threads.
  const int64_t groups = geometry.batch.size() * job.row_groups() * job.column_groups();
  const int64_t pieces = std::max(ceil_div(features, kMostFeatures), ceil_div(job.workers, groups));
  job.task_features = round_up(ceil_div(features, pieces), job.depth);
  job.workers = static_cast<int>(
      std::min<int64_t>(job.workers, saturating_mul(groups, job.feature_groups())));
  return {job, exchanged};
}

}  // namespace lanefold::detail
