#include "backend/cuda/pairwise/plan.h"

#include "backend/cuda/pairwise/tiling.h"
#include "backend/cuda/tiling.h"

namespace lanefold::detail {
namespace {

void describe(const cuda::FewJob& job, PlanSummary& summary) {
  summary.tiles = {{"x1_rows", job.args.strip}, {"x2_rows", cuda::kFewColumns}};
  summary.launches.push_back(summary_of(job.launch));
}

void describe(const cuda::TileJob& job, PlanSummary& summary) {
  summary.tiles = {{"x1_rows", job.side}, {"x2_rows", job.side}};
  summary.launches.push_back(summary_of(job.launch));
}

void describe(const cuda::ThinJob& job, PlanSummary& summary) {
  summary.tiles = {{"threads_per_pair", job.passes.front().args.team}, {"segments", job.segments}};
  for (const auto& pass : job.passes) summary.launches.push_back(summary_of(pass.launch));
}

class Forward : public Executable {
 public:
  Forward(std::string_view name, const PairGeometry& geometry, DType result,
          const cuda::BoundMetric& metric, const Gpu& gpu)
      : name_(name), job_(gpu_forward(geometry, result, metric, gpu)), pairs_(geometry.pairs()) {}

  int64_t workspace_bytes() const override { return cuda::workspace_bytes(job_); }

  int64_t pairs() const override { return pairs_; }

  PlanSummary summary() const override {
    PlanSummary summary{.kernel = std::string(name_), .tiles = {}};
    std::visit([&](const auto& job) { describe(job, summary); }, job_);
    return summary;
  }

  void run(const RunArgs& args) const override {
    const void* const x2 = args.inputs.size() > 1 ? args.inputs[1] : nullptr;
    cuda::run(job_, {bytes_of(args.inputs[0]), bytes_of(x2), bytes_of(args.outputs[0])},
              args.workspace, args.options.stream);
  }

 private:
  std::string_view name_;
  cuda::ForwardJob job_;
  int64_t pairs_;
};

class Backward : public Executable {
 public:
  Backward(std::string_view name, PairSpecs specs, const cuda::BoundMetric& metric,
           const cuda::BoundGradient& gradient, const Gpu& gpu)
      : name_(name) {
    const TensorSpec distances(compute_dtype(specs[kRowData]->dtype), specs[kPairData]->shape);
    if (gradient.needs_distance && specs[kDistances] == nullptr) {
      const PairGeometry pairs = make_geometry({specs[kRowData], specs[kColumnData], &distances});
      forward_.emplace(name, pairs, distances.dtype, metric, gpu);
      Arena arena;
      arena.take<std::byte>(saturating_mul(distances.count(), size_of(distances.dtype)));
      distance_bytes_ = arena.used();
      specs[kDistances] = &distances;
    }
    const PairGeometry geometry = make_geometry(specs);
    if (specs[kRowGradient] != nullptr)
      jobs_.push_back(gpu_gradient(geometry, metric, gradient, gpu));
    if (specs[kColumnGradient] != nullptr) {
      jobs_.push_back(gpu_gradient(geometry.exchanged(), metric, gradient, gpu));
      jobs_.back().exchanged = true;
    }
  }

  int64_t workspace_bytes() const override {
    int64_t most = forward_ ? forward_->workspace_bytes() : 0;
    for (const cuda::GradientJob& job : jobs_) most = std::max(most, cuda::workspace_bytes(job));
    return saturating_add(distance_bytes_, most);
  }

  PlanSummary summary() const override {
    PlanSummary summary = forward_ ? forward_->summary() : PlanSummary{};
    summary.kernel = name_;
    summary.tiles = {{"rows", cuda::kGradientTile},
                     {"features", jobs_[0].args.feature_threads * cuda::kGradientSquare}};
    for (const cuda::GradientJob& job : jobs_) {
      summary.tiles.emplace_back(job.exchanged ? "x1_splits" : "x2_splits", job.args.splits.value);
      for (const cuda::Launch& launch : job.launches())
        summary.launches.push_back(summary_of(launch));
    }
    return summary;
  }

  void run(const RunArgs& args) const override {
    std::byte* const scratch = args.workspace + distance_bytes_;
    if (forward_)
      forward_->run({{args.inputs[1], args.inputs[2]}, {args.workspace}, scratch, args.options});
    const PairPointers data{
        bytes_of(args.inputs[1]),  bytes_of(args.inputs[2]),
        bytes_of(args.inputs[0]),  forward_ ? args.workspace : bytes_of(args.inputs[3]),
        bytes_of(args.outputs[0]), bytes_of(args.outputs[1])};
    for (const cuda::GradientJob& job : jobs_) cuda::run(job, data, scratch, args.options.stream);
  }

 private:
  std::string_view name_;
  std::optional<Forward> forward_;
  int64_t distance_bytes_ = 0;
  std::vector<cuda::GradientJob> jobs_;
};

}  // namespace

std::unique_ptr<Executable> plan_gpu_pairwise(std::string_view op, std::string_view name,
                                              const PairGeometry& geometry, DType result,
                                              const cuda::BoundMetric& metric, const Gpu& gpu) {
  require_kernel(op, metric.kernels->thin);
  return std::make_unique<Forward>(name, geometry, result, metric, gpu);
}

std::unique_ptr<Executable> plan_gpu_pairwise_backward(std::string_view op, std::string_view name,
                                                       PairSpecs specs,
                                                       const cuda::BoundMetric& metric,
                                                       const cuda::BoundGradient& gradient,
                                                       const Gpu& gpu) {
  require_kernel(op, gradient.kernels->terms);
  return std::make_unique<Backward>(name, specs, metric, gradient, gpu);
}

}  // namespace lanefold::detail
