#include "backend/cpu/nearest/job.h"
#include "backend/cpu/pairwise/tiling.h"
#include "schedule/geometry.h"

namespace lanefold::detail::cpu {
namespace {

// `make_geometry` may count a broadcast batch axis among the columns, but an index must count the
// rows of x2 in one batch.
PairGeometry nearest_geometry(const PairSpecs& specs) {
  const TensorSpec& x1 = *specs[kRowData];
  const TensorSpec& x2 = *specs[kColumnData];
  const Dims& shape = specs[kPairData]->shape;
  PairGeometry geometry;
  set_dtypes(geometry, specs[kPairData]->dtype, {&x1, &x2});
  for (int back = shape.size(); back >= 2; --back) {
    const bool among_rows = back == 2 || repeats_along(x2, back);
    (among_rows ? geometry.rows : geometry.batch)
        .push(shape.from_end(back),
              {broadcast_stride(x1, back), among_rows ? 0 : broadcast_stride(x2, back),
               broadcast_stride(*specs[kPairData], back),
               broadcast_stride(*specs[kDistances], back)});
  }
  geometry.columns.push(x2.shape.from_end(2), {0, broadcast_stride(x2, 2)});
  geometry.features.push(x1.shape.from_end(1), {broadcast_stride(x1, 1), broadcast_stride(x2, 1)});
  return geometry;
}

}  // namespace

Planned CpuBackend::nearest(const BoundMetric& metric, const PairSpecs& specs,
                            bool exclude_self) const {
  constexpr int64_t kRowsPerPacking = 512;
  constexpr int64_t kMostEntries = int64_t{1} << 18;
  const PairGeometry geometry = nearest_geometry(specs);
  const ForwardJob tiled = tile_outer(geometry, metric, machine_);
  NearestJob job{.distances = tiled.distances,
                 .result_codec = tiled.result_codec,
                 .scan = scan_for(compute_dtype(geometry.dtype), machine_.target),
                 .k = specs[kPairData]->shape.from_end(1),
                 .distance_stride = specs[kPairData]->byte_strides.from_end(1),
                 .index_stride = specs[kDistances]->byte_strides.from_end(1),
                 .self_period = exclude_self ? geometry.columns.size() : 0,
                 .workers = tiled.workers};
  const int64_t rows = geometry.rows.size();
  const int64_t columns = geometry.columns.size();
  const int64_t wanted = job.workers > 1 ? job.workers * kTasksPerWorker : 1;
  // Each group of columns fills its lists anew, so rows are cut first, as far as packing allows.
  const int64_t share =
      std::max(ceil_div(geometry.batch.size() * rows, wanted), kRowsPerPacking / 8);
  const int64_t tallest =
      std::clamp<int64_t>(kMostEntries / job.k, 1, std::min(share, kRowsPerPacking));
  job.task_rows = std::min(
      rows, even_piece(rows, tallest, tallest >= 16 ? job.distances.kernels.fold.tile_rows : 1));
  job.distances.tile_rows = std::min(job.distances.tile_rows, job.task_rows);
  const int64_t row_tasks = geometry.batch.size() * ceil_div(rows, job.task_rows);
  const int64_t room = job.workers * kMostEntries / (geometry.batch.size() * rows * job.k);
  const int64_t groups = std::clamp<int64_t>(room, 1, ceil_div(ceil_div(wanted, 2), row_tasks));
  job.task_columns = round_up(ceil_div(columns, groups), job.distances.tile_columns);
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, row_tasks * job.column_groups()));
  PlanSummary summary{std::string(metric.name),
                      {{"x1_rows", job.distances.tile_rows},
                       {"x2_rows", job.distances.tile_columns},
                       {"features", job.distances.chunk_features},
                       {"x2_groups", job.column_groups()}},
                      job.workers};
  return planned({std::move(summary), workspace_bytes(job), geometry.pairs()},
                 [job](const RunArgs& args) {
                   cpu::run(job,
                            {bytes_of(args.inputs[0]), bytes_of(args.inputs[1]),
                             bytes_of(args.outputs[0]), bytes_of(args.outputs[1])},
                            args.workspace);
                 });
}

}  // namespace lanefold::detail::cpu
