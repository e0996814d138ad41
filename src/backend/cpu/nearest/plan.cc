#include "backend/cpu/nearest/plan.h"

#include "backend/cpu/nearest/job.h"
#include "backend/cpu/workers.h"
#include "schedule/broadcast.h"

namespace lanefold::detail {
namespace {

class Condensed : public Executable {
 public:
  Condensed(std::string_view name, const cpu::ForwardJob& job, int64_t pairs)
      : name_(name), job_(job), pairs_(pairs) {}

  int64_t workspace_bytes() const override { return cpu::workspace_bytes(job_); }
  int64_t pairs() const override { return pairs_; }
  PlanSummary summary() const override {
    return {.kernel = std::string(name_),
            .tiles = {{"rows", job_.distances.tile_rows},
                      {"columns", job_.distances.tile_columns},
                      {"features", job_.distances.chunk_features}},
            .threads = job_.workers};
  }
  void run(const RunArgs& args) const override {
    cpu::run(job_, {bytes_of(args.inputs[0]), bytes_of(args.inputs[0]), bytes_of(args.outputs[0])},
             args.workspace);
  }

 private:
  std::string_view name_;
  cpu::ForwardJob job_;
  int64_t pairs_;
};

class Nearest : public Executable {
 public:
  Nearest(std::string_view name, const cpu::NearestJob& job) : name_(name), job_(job) {}

  int64_t workspace_bytes() const override { return cpu::workspace_bytes(job_); }
  int64_t pairs() const override { return job_.distances.geometry.pairs(); }
  PlanSummary summary() const override {
    return {.kernel = std::string(name_),
            .tiles = {{"x1_rows", job_.distances.tile_rows},
                      {"x2_rows", job_.distances.tile_columns},
                      {"features", job_.distances.chunk_features},
                      {"x2_groups", job_.column_groups()}},
            .threads = job_.workers};
  }
  void run(const RunArgs& args) const override {
    cpu::run(job_,
             {bytes_of(args.inputs[0]), bytes_of(args.inputs[1]), bytes_of(args.outputs[0]),
              bytes_of(args.outputs[1])},
             args.workspace);
  }

 private:
  std::string_view name_;
  cpu::NearestJob job_;
};

// Unlike the plain matrix, a row's columns must be just the rows of x2, in one batch.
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

std::unique_ptr<Executable> plan_condensed(std::string_view name, const TensorSpec& x,
                                           const TensorSpec& result,
                                           const cpu::DistanceKernels& kernels,
                                           const Machine& machine) {
  PairGeometry geometry;
  set_dtypes(geometry, result.dtype, {&x, &x});
  for (int axis = 0; axis + 2 < x.rank(); ++axis)
    geometry.batch.push(x.shape[axis],
                        {x.byte_strides[axis], x.byte_strides[axis], result.byte_strides[axis]});
  const int64_t point_stride = x.byte_strides.from_end(2);
  geometry.rows.push(x.shape.from_end(2), {point_stride});
  geometry.columns.push(x.shape.from_end(2), {0, point_stride, result.byte_strides.from_end(1)});
  geometry.features.push(x.shape.from_end(1),
                         {x.byte_strides.from_end(1), x.byte_strides.from_end(1)});
  cpu::ForwardJob job = tile_outer(geometry, kernels, machine);
  job.condensed = true;
  return std::make_unique<Condensed>(name, job, result.count());
}

std::unique_ptr<Executable> plan_nearest(std::string_view name, const PairSpecs& specs,
                                         bool exclude_self, double root_degree,
                                         const cpu::DistanceKernels& kernels,
                                         const Machine& machine) {
  constexpr int64_t kRowsPerPacking = 512;
  constexpr int64_t kMostEntries = int64_t{1} << 18;
  const PairGeometry geometry = nearest_geometry(specs);
  const cpu::ForwardJob tiled = tile_outer(geometry, kernels, machine);
  cpu::NearestJob job{.distances = tiled.distances,
                      .result_codec = tiled.result_codec,
                      .scan = cpu::scan_for(compute_dtype(geometry.dtype), machine.target),
                      .k = specs[kPairData]->shape.from_end(1),
                      .root_degree = root_degree,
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
  job.task_rows =
      std::min(rows, even_piece(rows, tallest, tallest >= 16 ? kernels.fold.tile_rows : 1));
  job.distances.tile_rows = std::min(job.distances.tile_rows, job.task_rows);
  const int64_t row_tasks = geometry.batch.size() * ceil_div(rows, job.task_rows);
  const int64_t room = job.workers * kMostEntries / (geometry.batch.size() * rows * job.k);
  const int64_t groups = std::clamp<int64_t>(room, 1, ceil_div(ceil_div(wanted, 2), row_tasks));
  job.task_columns = round_up(ceil_div(columns, groups), job.distances.tile_columns);
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, row_tasks * job.column_groups()));
  return std::make_unique<Nearest>(name, job);
}

}  // namespace lanefold::detail
