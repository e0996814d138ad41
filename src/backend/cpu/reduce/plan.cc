#include "backend/cpu/reduce/plan.h"

#include "backend/cpu/reduce/job.h"
#include "backend/cpu/workers.h"
#include "backend/cuda/reduce/job.h"
#include "backend/cuda/tiling.h"

namespace lanefold::detail {
namespace {

// Merging lanes and finishing cost about the same for any number of outputs.
constexpr int64_t kAlongTileElements = 65536;
constexpr int64_t kMostLeavesAtOnce = 16;

// Pieces stay inside one run of the innermost axis, where kernels can read memory as it is, unless
// the runs are shorter than `shortest`.
Pieces pieces_of(const OperandAxes& axes, int64_t size, int64_t shortest) {
  if (axes.size() == 0) return {};
  return {axes.size(), axes.inner_extent() >= shortest ? axes.inner_extent() : axes.size(), size};
}

// The inputs that a kernel cannot read as they are, if its lanes run along the innermost of `axes`.
int scattered_inputs(const ReduceVariant& variant, const OperandAxes& axes) {
  int count = 0;
  for (int i = 0; i < variant.inputs; ++i) {
    const int64_t stride = axes.inner_strides()[i];
    count += stride != 0 && stride != variant.types[i].stored_bytes() ? 1 : 0;
  }
  return count;
}

// Lanes along the reduced positions must be merged in the end, which only long rows repay.
bool runs_along(const ReduceVariant& variant, const ReduceGeometry& geometry, int64_t step) {
  if (geometry.reduced.size() < step) return false;
  if (2 * geometry.kept.size() < step) return true;
  const auto cost = [&](const OperandAxes& axes) {
    return scattered_inputs(variant, axes) + (4 * axes.inner_extent() < step ? 2 : 0);
  };
  return geometry.reduced.size() >= 2 * step && cost(geometry.reduced) < cost(geometry.kept);
}

cpu::ReduceJob tile_reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                           const Params& params, const Machine& machine) {
  cpu::ReduceJob job;
  job.geometry = geometry;
  job.kernel = {variant.cpu(machine.target), params};
  job.inputs = variant.inputs;
  double cycles = static_cast<double>(job.kernel.cost) / job.kernel.step;
  for (int i = 0; i < variant.operands; ++i) {
    job.codecs[i] = cpu::Codec(variant.types[i].stored, variant.types[i].computed, machine.target);
    if (i < variant.inputs) cycles += static_cast<double>(job.codecs[i].size()) / 32;
  }
  const int64_t step = job.kernel.step;
  job.along = runs_along(variant, geometry, step);
  const int scattered = scattered_inputs(variant, job.along ? geometry.reduced : geometry.kept);
  const double values = static_cast<double>(geometry.kept.size()) *
                        static_cast<double>(std::max<int64_t>(geometry.reduced.size(), 1));
  if (job.along) {
    job.leaves = pieces_of(geometry.reduced, cpu::kLeafRows * step, 2 * step);
    const int64_t outputs = std::clamp<int64_t>(kAlongTileElements / job.leaves.size(), 1, 64);
    job.tiles = pieces_of(geometry.kept, outputs, outputs);
    // Memory gives long runs twice as fast as one leaf of each row. Caches prefer fewer calls.
    const double bytes = values * static_cast<double>(job.codecs[0].size());
    if (bytes > 16 * static_cast<double>(machine.l2_bytes) && job.tiles.size() > 1)
      job.leaves_at_once = std::min(job.leaves.count(), kMostLeavesAtOnce);
  } else {
    // Wide rows stream best a few at a time. Many gathered ones should stay in the nearest cache.
    job.leaves = pieces_of(geometry.reduced, cpu::kLeafRows, cpu::kLeafRows / 4);
    const int64_t gathered = std::max(step, power_of_two_within(4096 / job.leaves.size()));
    job.tiles =
        pieces_of(geometry.kept, scattered > 0 && job.leaves.size() > 4 ? gathered : 4096, step);
    job.rows_at_once =
        std::min(job.leaves.size(), cpu::kReduceBufferElements / round_up(job.tiles.size(), step));
  }

  job.workers = workers_for(values * (cycles + scattered), machine);
  const int64_t wanted = job.workers > 1 ? job.workers * kTasksPerWorker : 1;
  const int64_t chunks = ceil_div(wanted, job.tiles.count());
  job.chunk_leaves =
      power_of_two_within(chunks > 1 ? job.leaves.count() / chunks : 2 * job.leaves.count());
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, job.tiles.count() * job.chunks()));
  return job;
}

OperandPointers pointers_of(const RunArgs& args) {
  OperandPointers data{};
  std::transform(args.inputs.begin(), args.inputs.end(), data.begin(), bytes_of);
  data[args.inputs.size()] = bytes_of(args.outputs[0]);
  return data;
}

class CpuReduce : public Executable {
 public:
  explicit CpuReduce(const cpu::ReduceJob& job, const std::optional<cpu::ReduceJob>& retry = {})
      : job_(job), retry_(retry) {}

  int64_t workspace_bytes() const override {
    return std::max(cpu::workspace_bytes(job_), retry_ ? cpu::workspace_bytes(*retry_) : 0);
  }
  PlanSummary summary() const override {
    return {.kernel = job_.along ? "reduce_along" : "reduce_across",
            .tiles = {{"outputs", job_.tiles.size()},
                      {"values_per_leaf", job_.leaves.size()},
                      {"chunks", job_.chunks()}},
            .threads = job_.workers};
  }
  void run(const RunArgs& args) const override {
    if (cpu::run(job_, pointers_of(args), args.workspace) && retry_)
      cpu::run(*retry_, pointers_of(args), args.workspace);
  }

 private:
  cpu::ReduceJob job_;
  std::optional<cpu::ReduceJob> retry_;
};

class CudaReduce : public Executable {
 public:
  explicit CudaReduce(cuda::ReduceJob job) : job_(std::move(job)) {}

  int64_t workspace_bytes() const override { return cuda::workspace_bytes(job_); }
  PlanSummary summary() const override {
    const cuda::ReduceArgs& first = job_.passes.front().args;
    PlanSummary summary{
        .kernel = first.team_is_adjacent ? "reduce_along" : "reduce_across",
        .tiles = {{"threads_per_output", first.team}, {"chunks", first.chunks.value}}};
    for (const auto& pass : job_.passes) summary.launches.push_back(summary_of(pass.launch));
    return summary;
  }
  void run(const RunArgs& args) const override {
    cuda::run(job_, pointers_of(args), args.workspace, args.options.stream);
  }

 private:
  cuda::ReduceJob job_;
};

}  // namespace

std::unique_ptr<Executable> plan_reduce(std::string_view op, const ReduceVariant& variant,
                                        const ReduceGeometry& geometry, const Params& params,
                                        const Machine& machine) {
  if (machine.gpu)
    return std::make_unique<CudaReduce>(gpu_reduce(op, variant, geometry, params, *machine.gpu));
  return std::make_unique<CpuReduce>(tile_reduce(variant, geometry, params, machine));
}

std::unique_ptr<Executable> plan_reduce_with_retry(std::string_view op, const ReduceVariant& quick,
                                                   const ReduceVariant& careful,
                                                   const ReduceGeometry& geometry,
                                                   const Machine& machine) {
  // The host cannot see a device's results without waiting for them.
  if (machine.gpu) return plan_reduce(op, careful, geometry, {}, machine);
  return std::make_unique<CpuReduce>(tile_reduce(quick, geometry, {}, machine),
                                     tile_reduce(careful, geometry, {}, machine));
}

}  // namespace lanefold::detail
