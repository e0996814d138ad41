// The pairwise schedule, going forward.
#include "backend/cpu/pairwise/distance_tile.h"
#include "backend/cpu/pairwise/job.h"
#include "backend/cpu/sum_tree.h"
#include "core/threads/tasks.h"
#include "schedule/row_moves.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
class ForwardWorker {
 public:
  ForwardWorker(const ForwardJob& job, Arena& arena)
      : job_(job),
        narrows_(job.distances.finishes_in_fold() && job.distances.kernels.fold.narrows),
        folder_(job.distances, arena),
        tile_(job.distances, arena),
        results_(arena.take<T>(job.distances.tile_rows * job.distances.tile_columns)) {}

  PairFolder<T>& folder() { return folder_; }

  template <class Fold>
  void run(const PairPointers& data, int64_t task, Fold& fold) {
    const DistanceJob& job = job_.distances;
    const PairGeometry& geometry = job.geometry;
    // Rows vary fastest, so that a worker's next task may find its columns still packed.
    const Range rows = take_piece(task, geometry.rows.size(), job_.task_rows);
    const Range columns = take_piece(task, geometry.columns.size(), job.tile_columns);
    PairBlock block{moved_along(geometry.batch, data, task), rows, columns};
    const Matrix<T> result(block.data[kPairData], kPairData, geometry.rows, job_.result_columns,
                           job_.result_codec);
    for (int64_t done = 0; done < rows.count; done += job.tile_rows) {
      block.rows = rows.piece(done, job.tile_rows);
      if (!job_.condensed) note_work(block.rows.count * columns.count, 0);
      if (job_.condensed || job_.upper_half) {
        const int64_t below = std::max<int64_t>(block.rows.first - columns.first, 0);
        if (below >= columns.count) continue;
        // Whole panels are left out, so that the others are still as they were packed.
        block.columns = columns.piece(round_down(below, job.panel_width()), columns.count);
      }
      if (job_.condensed)
        store_above_diagonal(block, fold);
      else
        store(block, result, fold);
    }
  }

 private:
  template <class Fold>
  void store(const PairBlock& block, const Matrix<T>& result, Fold& fold) {
    const Range columns = block.columns;
    if (const auto direct = result.direct(block.rows, columns)) {
      tile_.compute(block, *direct, fold);
    } else if (const auto dense = narrows_ ? result.dense(block.rows, columns) : std::nullopt) {
      store_narrowed(block, {dense->data, dense->pitch, job_.result_dtype}, result);
    } else {
      tile_.compute(block, {results_, columns.count}, fold);
      result.store(block.rows, columns, {results_, columns.count});
    }
  }

  void store_narrowed(const PairBlock& block, const FoldResults& to, const Matrix<T>& result) {
    const auto rest = tile_.write_unflagged(block, to, folder_);
    if (!rest) return;
    const Tile<T> buffer{results_, rest->block.columns.count};
    tile_.mend(*rest, buffer, folder_);
    result.store(rest->block.rows, rest->block.columns, buffer);
  }

  template <class Fold>
  void store_above_diagonal(const PairBlock& block, Fold& fold) {
    const PairAxes& points = job_.distances.geometry.columns;
    const Tile<T> tile{results_, block.columns.count};
    tile_.compute(block, tile, fold);
    const int64_t stride = points.inner_strides()[kPairData];
    for (int64_t i = 0; i < block.rows.count; ++i) {
      const int64_t row = block.rows.first + i;
      const int64_t first = std::max(block.columns.first, row + 1);
      const int64_t count = block.columns.end() - first;
      if (count <= 0) break;
      std::byte* const to =
          block.data[kPairData] + ((condensed_row(row, points.size()) + first) * stride);
      job_.result_codec.store(tile.at(i, first - block.columns.first).bytes(), 0, {to, 0, stride},
                              1, count);
      note_work(count, 0);
    }
  }

  const ForwardJob& job_;
  bool narrows_;
  PairFolder<T> folder_;
  DistanceTile<T> tile_;
  T* results_;
};

int64_t segment_count(const ForwardJob& job) {
  return ceil_div(job.distances.geometry.features.size(), job.segment_features);
}

template <class T>
void run_by_tiles(const ForwardJob& job, const PairPointers& data, std::byte* workspace) {
  const int64_t count = job.tasks();
  // In a triangle the last columns are the longest, and should not be left for the end.
  const bool backwards = job.condensed || job.upper_half;
  run_with_workers<ForwardWorker<T>>(
      job, count, workspace, [&](ForwardWorker<T>& worker, int64_t task) {
        worker.run(data, backwards ? count - 1 - task : task, worker.folder());
      });
}

// For few pairs of long rows: the caller walks the tiles, and the workers share the features.
template <class T>
void run_by_segments(const ForwardJob& job, const PairPointers& data, std::byte* workspace) {
  const Range features{0, job.distances.geometry.features.size()};
  const int64_t segments = segment_count(job);
  Arena arena(workspace + (job.workers * bytes_taken_by<ForwardWorker<T>>(job)));
  ForwardWorker<T> caller(job, arena);
  T* const partials = arena.take<T>(0);

  const auto fold = [&](const auto& kernel, const PairBlock& block, const T* scales, T* sums) {
    const int64_t size = block.rows.count * caller.folder().pitch_of(block);
    run_with_workers<ForwardWorker<T>>(
        job, segments, workspace, [&](auto& worker, int64_t segment) {
          const Range own = features.piece(segment * job.segment_features, job.segment_features);
          worker.folder().fold(kernel, block, own, scales, partials + (segment * size));
        });
    auto tree = sum_tree(kernel.merge, sums, partials + (segments * size), size);
    tree.merge_all(segments, [&](int64_t segment, T* to) {
      std::copy_n(partials + (segment * size), size, to);
    });
  };
  for (int64_t task = 0; task < job.tasks(); ++task) caller.run(data, task, fold);
}

template <class T>
int64_t bytes_for(const ForwardJob& job) {
  const int64_t worker_bytes = bytes_taken_by<ForwardWorker<T>>(job);
  if (job.segment_features == 0) return job.workers * worker_bytes;
  const int64_t tiles = segment_count(job) + spare_tiles(segment_count(job));
  return ((job.workers + 1) * worker_bytes) +
         (tiles * job.distances.tile_rows * job.distances.tile_columns * int64_t{sizeof(T)});
}

// Whether the result would be symmetric, if the two inputs turn out to be at one address.
bool may_mirror(const ForwardJob& job) {
  // Below these, a pair costs less than its copy, or the diagonal's tiles are most of the matrix.
  constexpr int64_t kFewestFeatures = 32;
  constexpr int64_t kFewestPoints = 128;
  const PairGeometry& geometry = job.distances.geometry;
  const auto steps_alike = [](const PairAxes& axes) {
    for (int axis = 0; axis < axes.rank(); ++axis) {
      if (axes.strides(axis)[kRowData] != axes.strides(axis)[kColumnData]) return false;
    }
    return true;
  };
  const PairAxes& rows = geometry.rows;
  const PairAxes& columns = geometry.columns;
  return job.distances.promises.symmetric && !job.distances.paired &&
         geometry.features.size() >= kFewestFeatures && rows.size() >= kFewestPoints &&
         rows.rank() == 1 && columns.rank() == 1 && rows.size() == columns.size() &&
         rows.inner_strides()[kRowData] == columns.inner_strides()[kColumnData] &&
         geometry.stored(kRowData) == geometry.stored(kColumnData) && steps_alike(geometry.batch) &&
         steps_alike(geometry.features);
}

// For a set against itself: copies the pairs above the diagonal to those below it.
void mirror(const ForwardJob& job, const PairPointers& data) {
  constexpr int64_t kSide = 32;
  const PairGeometry& geometry = job.distances.geometry;
  const int64_t points = geometry.rows.size();
  const int64_t size = job.result_codec.size();
  const int64_t down = geometry.rows.inner_strides()[kPairData];
  const int64_t across = geometry.columns.inner_strides()[kPairData];
  const int64_t bands = ceil_div(points, kSide);
  for_each_task(job.workers, geometry.batch.size() * bands, [&](int64_t task) {
    const Range band = take_piece(task, points, kSide);
    std::byte* const result = moved_along(geometry.batch, data, task)[kPairData];
    const Source from{result, down, across};
    const Destination to{result, across, down};
    // Whole rows are read, which the processor foresees, and their columns written.
    const int64_t after = points - band.end();
    if (after > 0) {
      copy_block(from.at(band.first, band.end()), to.at(band.first, band.end()), band.count, after,
                 size);
    }
    for (int64_t row = band.first; row + 1 < band.end(); ++row) {
      copy_strided(from.at(row, row + 1).data, across, to.at(row, row + 1).data, down,
                   band.end() - row - 1, size);
    }
    note_work(0, band.count * after);
  });
}

}  // namespace

int64_t workspace_bytes(const ForwardJob& job) {
  return job.distances.is_double() ? bytes_for<double>(job) : bytes_for<float>(job);
}

void run(const ForwardJob& job, const PairPointers& data, std::byte* workspace) {
  const bool is_double = job.distances.is_double();
  const auto run_typed = job.segment_features == 0
                             ? (is_double ? run_by_tiles<double> : run_by_tiles<float>)
                             : (is_double ? run_by_segments<double> : run_by_segments<float>);
  const std::optional<DistanceJob> lifted = job.distances.promises.lifts_tiny_points
                                                ? with_lifted_points(job.distances, data)
                                                : std::nullopt;
  const bool mirrors = data[kRowData] == data[kColumnData] && !job.condensed && may_mirror(job);
  if (!lifted && !mirrors) return run_typed(job, data, workspace);
  ForwardJob adapted = job;
  if (lifted) adapted.distances = *lifted;
  adapted.upper_half = mirrors;
  run_typed(adapted, data, workspace);
  if (mirrors) mirror(job, data);
}

}  // namespace lanefold::detail::cpu
