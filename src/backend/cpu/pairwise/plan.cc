#include "backend/cpu/pairwise/plan.h"

namespace lanefold::detail {
namespace {

class Forward : public Executable {
 public:
  Forward(std::string_view name, const PairGeometry& geometry, DType result,
          const cpu::DistanceKernels& kernels, const Machine& machine)
      : name_(name), tiled_(tile_forward(geometry, kernels, result, machine)) {}

  int64_t workspace_bytes() const override { return cpu::workspace_bytes(tiled_.job); }
  int64_t pairs() const override { return tiled_.job.distances.geometry.pairs(); }

  PlanSummary summary() const override {
    const cpu::ForwardJob& job = tiled_.job;
    const cpu::DistanceJob& tile = job.distances;
    PlanSummary summary{.kernel = std::string(name_), .tiles = {}, .threads = job.workers};
    if (tile.paired) {
      summary.tiles = {{"pairs", tile.tile_columns}};
    } else {
      summary.tiles = {{tiled_.exchanged ? "x2_rows" : "x1_rows", tile.tile_rows},
                       {tiled_.exchanged ? "x1_rows" : "x2_rows", tile.tile_columns}};
    }
    summary.tiles.emplace_back("features", tile.chunk_features);
    if (job.segment_features != 0)
      summary.tiles.emplace_back("features_per_task", job.segment_features);
    return summary;
  }

  void run(const RunArgs& args) const override {
    static constexpr double kOrigin = 0;
    const void* const x2 = args.inputs.size() > 1 ? args.inputs[1] : &kOrigin;
    tiled_.run({bytes_of(args.inputs[0]), bytes_of(x2), bytes_of(args.outputs[0])}, args.workspace);
  }

 private:
  std::string_view name_;
  Tiled<cpu::ForwardJob> tiled_;
};

class Backward : public Executable {
 public:
  Backward(std::string_view name, PairSpecs specs, cpu::BackwardJob job, const Machine& machine)
      : name_(name),
        tiled_(tile_backward(make_geometry(specs, gradient_dtype(specs)), job, machine)),
        uses_given_distances_(specs[kDistances] != nullptr) {
    // A task that has all the features computes its own distances. Others would repeat that work.
    if (!job.needs_distance || uses_given_distances_ || tiled_.job.feature_groups() == 1) return;
    const DType dtype = gradient_dtype(specs);
    if (distances_outgrow_gradient(specs, machine.threads * (int64_t{8} << 20))) {
      job.keeps_distances = true;
      tiled_ = tile_backward(make_geometry(specs, dtype), job, machine);
      return;
    }
    const TensorSpec distances(compute_dtype(dtype), specs[kPairData]->shape);
    distance_bytes_ = round_down(
        saturating_add(saturating_mul(distances.count(), size_of(distances.dtype)), kCacheLine),
        kCacheLine);
    forward_.emplace(name, make_geometry({specs[kRowData], specs[kColumnData], &distances}, dtype),
                     distances.dtype, job.distances.kernels, machine);
    specs[kDistances] = &distances;
    tiled_ = tile_backward(make_geometry(specs, gradient_dtype(specs)), job, machine);
  }

  int64_t workspace_bytes() const override {
    return saturating_add(distance_bytes_, std::max(cpu::workspace_bytes(tiled_.job),
                                                    forward_ ? forward_->workspace_bytes() : 0));
  }
  int64_t pairs() const override {
    return tiled_.job.distances.geometry.pairs() * (forward_ ? 2 : 1);
  }

  PlanSummary summary() const override {
    const cpu::BackwardJob& job = tiled_.job;
    return {.kernel = std::string(name_),
            .tiles = {{tiled_.exchanged ? "x2_rows" : "x1_rows", job.task_rows},
                      {tiled_.exchanged ? "x1_rows" : "x2_rows", job.task_columns},
                      {"features", job.task_features},
                      {"features_per_vector", job.depth},
                      {"batch_entries", job.across_batch ? job.distances.tile_columns : 1},
                      {"rounds", job.rounds}},
            .threads = job.workers};
  }

  void run(const RunArgs& args) const override {
    const void* distances = uses_given_distances_ ? args.inputs[3] : nullptr;
    std::byte* const scratch = args.workspace + distance_bytes_;
    if (forward_) {
      forward_->run({{args.inputs[1], args.inputs[2]}, {args.workspace}, scratch, args.options});
      distances = args.workspace;
    }
    tiled_.run({bytes_of(args.inputs[1]), bytes_of(args.inputs[2]), bytes_of(args.inputs[0]),
                bytes_of(distances), bytes_of(args.outputs[0]), bytes_of(args.outputs[1])},
               scratch);
  }

 private:
  std::string_view name_;
  Tiled<cpu::BackwardJob> tiled_;
  bool uses_given_distances_;
  std::optional<Forward> forward_;
  int64_t distance_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Executable> plan_pairwise(std::string_view name, const PairGeometry& geometry,
                                          DType result, const cpu::DistanceKernels& kernels,
                                          const Machine& machine) {
  return std::make_unique<Forward>(name, geometry, result, kernels, machine);
}

std::unique_ptr<Executable> plan_pairwise_backward(std::string_view name, PairSpecs specs,
                                                   const cpu::DistanceKernels& distance,
                                                   const cpu::GradientKernels& gradient,
                                                   bool scaled_down, const Machine& machine) {
  cpu::BackwardJob job;
  job.distances.kernels = distance;
  job.kernels = gradient;
  job.needs_distance = gradient.weights.inputs == 2;
  job.scaled_down = scaled_down;
  job.needs_rows = specs[kRowGradient] != nullptr;
  job.needs_columns = specs[kColumnGradient] != nullptr;
  return std::make_unique<Backward>(name, specs, job, machine);
}

}  // namespace lanefold::detail
