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

  static int64_t task_count(const ForwardJob& job) {
    const PairGeometry& geometry = job.distances.geometry;
    return geometry.batch.size() * ceil_div(geometry.columns.size(), job.distances.tile_columns) *
           ceil_div(geometry.rows.size(), job.task_rows);
  }

  PairFolder<T>& folder() { return folder_; }

  template <class Fold>
  void run(const PairPointers& data, int64_t task, Fold& fold) {
    const DistanceJob& job = job_.distances;
    const PairGeometry& geometry = job.geometry;
    // Rows vary fastest, so that a worker's next task may find its columns still packed.
    const Range rows = take_piece(task, geometry.rows.size(), job_.task_rows);
    const Range columns = take_piece(task, geometry.columns.size(), job.tile_columns);
    PairBlock block{batch_pointers(geometry, data, task), rows, columns};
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
  const int64_t count = ForwardWorker<T>::task_count(job);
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
  const int64_t worker_bytes = bytes_taken_by<ForwardWorker<T>>(job);
  Arena arena(workspace + (job.workers * worker_bytes));
  ForwardWorker<T> caller(job, arena);
  T* const partials = arena.take<T>(0);

  const auto fold = [&](const auto& kernel, const PairBlock& block, const T* scales, T* sums) {
    const int64_t size = block.rows.count * caller.folder().pitch_of(block);
    run_tasks(job.workers, segments, [&](int index, TaskQueue& queue) {
      Arena own(workspace + (index * worker_bytes));
      PairFolder<T> folder(job.distances, own);
      for (int64_t segment = 0; queue.take(segment);) {
        folder.fold(kernel, block,
                    features.piece(segment * job.segment_features, job.segment_features), scales,
                    partials + (segment * size));
      }
    });
    auto tree = sum_tree(kernel.merge, sums, partials + (segments * size), size);
    for (int64_t segment = 0; segment < segments; ++segment) {
      std::copy_n(partials + (segment * size), size, tree.next());
      tree.push();
    }
    tree.finish();
  };
  for (int64_t task = 0; task < ForwardWorker<T>::task_count(job); ++task)
    caller.run(data, task, fold);
}

template <class T>
int64_t bytes_for(const ForwardJob& job) {
  const int64_t worker_bytes = bytes_taken_by<ForwardWorker<T>>(job);
  if (job.segment_features == 0) return job.workers * worker_bytes;
  const int64_t tiles = segment_count(job) + spare_tiles(segment_count(job));
  return ((job.workers + 1) * worker_bytes) +
         (tiles * job.distances.tile_rows * job.distances.tile_columns * int64_t{sizeof(T)});
}

template <class T>
void run_as(const ForwardJob& job, const PairPointers& data, std::byte* workspace) {
  (job.segment_features == 0 ? run_by_tiles<T> : run_by_segments<T>)(job, data, workspace);
}

}  // namespace

int64_t workspace_bytes(const ForwardJob& job) {
  return job.distances.is_double() ? bytes_for<double>(job) : bytes_for<float>(job);
}

void run(const ForwardJob& job, const PairPointers& data, std::byte* workspace) {
  const auto run_typed = job.distances.is_double() ? run_as<double> : run_as<float>;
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
