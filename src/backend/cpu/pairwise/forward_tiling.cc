#include "backend/cpu/pairwise/tiling.h"

namespace lanefold::detail::cpu {
namespace {

// The columns of a forward tile whose sums stay in the nearest cache.
constexpr int64_t kWidestTile = 1024;

double outer_cycles(const PairGeometry& geometry, const DistanceKernels& kernels, DType result) {
  const DistanceKernel& fold = kernels.fold;
  const int64_t rows = geometry.rows.size();
  const int64_t columns = geometry.columns.size();
  const int64_t lone_rows = rows % fold.tile_rows;
  const double term = term_cycles(fold.cost);
  const double vectors =
      real_of(ceil_div(columns, int64_t{fold.lanes} * kPanelVectors) * kPanelVectors);
  const double per_feature = kPackCycles + (real_of(rows - lone_rows) * term) +
                             (real_of(lone_rows) * std::max(term, kLatencyCycles));
  const bool streams = columns >= kernels.finish.step &&
                       geometry.columns.inner_strides()[kPairData] == size_of(result);
  const double finish = (vectors * 2 * term_cycles(kernels.finish.cost)) +
                        (streams ? 0 : real_of(columns) * kScatterCycles);
  return real_of(geometry.batch.size()) *
         (kTileCycles + (vectors * real_of(geometry.features.size()) * per_feature) +
          (real_of(rows) * finish));
}

double paired_cycles(const PairGeometry& geometry, const DistanceKernel& fold) {
  const double pairs = pairs_of(geometry);
  const double per_feature = (2 * kPackCycles) + std::max(term_cycles(fold.cost), kLatencyCycles);
  return kTileCycles +
         (pairs * (16 + (real_of(geometry.features.size()) * per_feature / fold.lanes)));
}

void choose_forward_tiles(ForwardJob& job, int64_t widest, const Machine& machine) {
  constexpr int64_t kLongestChunk = 1024;
  constexpr int64_t kRowsPerPacking = 128;
  DistanceJob& tile = job.distances;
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
  const bool across =
      !tile.paired && rows <= 2 * strip && features > kSumBlock &&
      geometry.columns.inner_strides()[kColumnData] == tile.codecs[kColumnData].size();
  if (across) tile.chunk_features = kSumBlock;
  const int64_t packed = rows > 2 * strip || across ? elements_in(machine.l2_bytes / 4, geometry)
                                                    : sums / (tile.paired ? 2 : 1);
  tile.tile_columns = even_piece(
      columns, std::clamp(round_down(packed / tile.chunk_features, width), width, widest), width);

  const int64_t wanted = tasks_wanted_by(job.workers);
  job.task_rows = rows;
  const auto halve = [](int64_t size, int64_t multiple) {
    return round_up(ceil_div(size, 2), multiple);
  };
  while (job.tasks() < wanted && job.task_rows >= 2 * kRowsPerPacking)
    job.task_rows = halve(job.task_rows, strip);
  while (job.tasks() < wanted && tile.tile_columns >= 2 * width &&
         tile.tile_columns * features >= 4096) {
    tile.tile_columns = halve(tile.tile_columns, width);
  }
  while (job.tasks() < job.workers && features <= kLongestChunk && job.task_rows > strip)
    job.task_rows = halve(job.task_rows, strip);

  // Columns packed in several chunks are packed again for each tile, so those tiles are tall.
  const int64_t tallest =
      features > kLongestChunk
          ? kRowsPerPacking
          : std::clamp(round_down(sums / tile.tile_columns, strip), strip, kRowsPerPacking);
  tile.tile_rows = std::min(job.task_rows, tallest);

  if (job.tasks() < std::min<int64_t>(wanted, int64_t{2} * job.workers) &&
      features > kLongestChunk) {
    const int64_t blocks = power_of_two_within(features / kSumBlock / wanted);
    // A segment should fill the lanes when those run across its blocks.
    const bool spreads = tile.paired && features >= width * kSumBlock * job.workers;
    job.segment_features = std::max(blocks, spreads ? width : 1) * kSumBlock;
  }
  const int64_t tasks =
      job.segment_features != 0 ? ceil_div(features, job.segment_features) : job.tasks();
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, tasks));
}

void finish_forward(ForwardJob& job, DType result, double cycles, int64_t widest,
                    const Machine& machine) {
  fill_in_tools(job.distances, machine);
  job.result_dtype = result;
  job.result_codec = Codec(result, compute_dtype(result), machine.target);
  job.result_columns = job.distances.geometry.columns.only(kPairData);
  job.workers = workers_for(cycles + (pairs_of(job.distances.geometry) * kResultCycles), machine);
  choose_forward_tiles(job, widest, machine);
}

}  // namespace

Tiled<ForwardJob> tile_forward(const PairGeometry& geometry, const BoundMetric& metric,
                               DType result, const Machine& machine) {
  Tiled<ForwardJob> tiled;
  DistanceJob& tile = tiled.job.distances = job_for(metric, machine);
  const DistanceKernels& kernels = tile.kernels;
  tile.geometry = geometry;
  double cycles = outer_cycles(geometry, kernels, result);
  if (metric.promises.symmetric) {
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

ForwardJob tile_outer(const PairGeometry& geometry, const BoundMetric& metric,
                      const Machine& machine) {
  ForwardJob job;
  job.distances = job_for(metric, machine);
  job.distances.geometry = geometry;
  finish_forward(job, geometry.dtype, outer_cycles(geometry, job.distances.kernels, geometry.dtype),
                 kWidestTile, machine);
  return job;
}

}  // namespace lanefold::detail::cpu
