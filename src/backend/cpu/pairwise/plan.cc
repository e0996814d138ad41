#include "backend/cpu/pairwise/tiling.h"

namespace lanefold::detail::cpu {
namespace {

// The names of a job's rows and columns, in a summary.
const char* input_name(bool is_x2) { return is_x2 ? "x2_rows" : "x1_rows"; }

Outline outline_of(std::string_view name, const Tiled<ForwardJob>& tiled, int64_t pairs) {
  const ForwardJob& job = tiled.job;
  const DistanceJob& tile = job.distances;
  PlanSummary summary{std::string(name), {{"pairs", tile.tile_columns}}, job.workers};
  if (!tile.paired) {
    summary.tiles = {{input_name(tiled.exchanged), tile.tile_rows},
                     {input_name(!tiled.exchanged), tile.tile_columns}};
  }
  summary.tiles.emplace_back("features", tile.chunk_features);
  if (job.segment_features != 0)
    summary.tiles.emplace_back("features_per_task", job.segment_features);
  return {std::move(summary), workspace_bytes(job), pairs};
}

Planned plan_backward(std::string_view name, const Tiled<BackwardJob>& tiled, bool has_distances) {
  const BackwardJob& job = tiled.job;
  PlanSummary summary{std::string(name),
                      {{input_name(tiled.exchanged), job.task_rows},
                       {input_name(!tiled.exchanged), job.task_columns},
                       {"features", job.task_features},
                       {"features_per_vector", job.depth},
                       {"batch_entries", job.across_batch ? job.distances.tile_columns : 1},
                       {"rounds", job.rounds}},
                      job.workers};
  return planned({std::move(summary), workspace_bytes(job), job.distances.geometry.pairs()},
                 [tiled, has_distances](const RunArgs& args) {
                   PairPointers data = gradient_pointers(args);
                   if (!has_distances) data[kDistances] = nullptr;
                   tiled.run(data, args.workspace);
                 });
}

}  // namespace

Planned CpuBackend::distances(const BoundMetric& metric, const PairGeometry& geometry,
                              DType result) const {
  const Tiled<ForwardJob> tiled = tile_forward(geometry, metric, result, machine_);
  return planned(outline_of(metric.name, tiled, geometry.pairs()), [tiled](const RunArgs& args) {
    static constexpr double kOrigin = 0;
    const void* const x2 = args.inputs.size() > 1 ? args.inputs[1] : &kOrigin;
    tiled.run({bytes_of(args.inputs[0]), bytes_of(x2), bytes_of(args.outputs[0])}, args.workspace);
  });
}

Planned CpuBackend::condensed(const BoundMetric& metric, const TensorSpec& x,
                              const TensorSpec& result) const {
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
  Tiled<ForwardJob> tiled{tile_outer(geometry, metric, machine_)};
  tiled.job.condensed = true;
  return planned(outline_of(metric.name, tiled, result.count()), [tiled](const RunArgs& args) {
    std::byte* const points = bytes_of(args.inputs[0]);
    tiled.run({points, points, bytes_of(args.outputs[0])}, args.workspace);
  });
}

Planned CpuBackend::gradients(const BoundMetric& metric, const PairSpecs& specs,
                              bool scaled_down) const {
  BackwardJob job;
  job.distances = job_for(metric, machine_);
  job.kernels = metric.slope->cpu(machine_.target, metric.root);
  job.target = machine_.target;
  job.params = metric.slope_params;
  job.ignores_scale = metric.root && metric.promises.scale_degree == 1;
  job.needs_distance = metric.slope_reads_distance();
  job.scaled_down = scaled_down;
  job.needs_rows = specs[kRowGradient] != nullptr;
  job.needs_columns = specs[kColumnGradient] != nullptr;
  const DType dtype = gradient_dtype(specs);
  const auto tile = [&](const PairSpecs& given) {
    return tile_backward(make_geometry(given, dtype), job, machine_);
  };

  // A task that has all the features computes its own distances. Others would repeat that work.
  const Tiled<BackwardJob> tiled = tile(specs);
  if (!job.needs_distance || specs[kDistances] != nullptr || tiled.job.feature_groups() == 1)
    return plan_backward(metric.name, tiled, specs[kDistances] != nullptr);
  job.keeps_distances = distances_outgrow_gradient(specs, machine_.threads * (int64_t{8} << 20));
  if (job.keeps_distances) return plan_backward(metric.name, tile(specs), false);
  const TensorSpec matrix = distance_matrix(specs);
  PairSpecs with_matrix = specs;
  with_matrix[kDistances] = &matrix;
  const PairGeometry pairs = make_geometry({specs[kRowData], specs[kColumnData], &matrix}, dtype);
  return in_turn(distances(metric, pairs, matrix.dtype), matrix,
                 plan_backward(metric.name, tile(with_matrix), true));
}

}  // namespace lanefold::detail::cpu
