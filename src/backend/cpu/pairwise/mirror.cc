// A set against itself: only the pairs from the diagonal up are computed, and the rest are copies.
#include "backend/cpu/pairwise/job.h"

#include "backend/cpu/matrix.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {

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

void mirror(const ForwardJob& job, const PairPointers& data) {
  constexpr int64_t kSide = 32;
  const PairGeometry& geometry = job.distances.geometry;
  const int64_t points = geometry.rows.size();
  const int64_t size = job.result_codec.size();
  const int64_t down = geometry.rows.inner_strides()[kPairData];
  const int64_t across = geometry.columns.inner_strides()[kPairData];
  const int64_t bands = ceil_div(points, kSide);
  run_tasks(job.workers, geometry.batch.size() * bands, [&](int /*index*/, TaskQueue& queue) {
    for (int64_t task = 0; queue.take(task);) {
      const Range band = take_piece(task, points, kSide);
      std::byte* const result = batch_pointers(geometry, data, task)[kPairData];
      const Source from{result, down, across};
      const Destination to{result, across, down};
      // Whole rows are read, which the processor foresees, and their columns written.
      const int64_t after = points - band.end();
      if (after > 0) {
        copy_block(from.at(band.first, band.end()), to.at(band.first, band.end()), band.count,
                   after, size);
      }
      for (int64_t row = band.first; row + 1 < band.end(); ++row) {
        copy_strided(from.at(row, row + 1).data, across, to.at(row, row + 1).data, down,
                     band.end() - row - 1, size);
      }
      note_work(0, band.count * after);
    }
  });
}

}  // namespace lanefold::detail::cpu
