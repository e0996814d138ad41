#include "backend/cpu/backend.h"
#include "backend/cpu/reduce/job.h"
#include "core/threads/run_context.h"

namespace lanefold::detail::cpu {
namespace {

// Merging lanes and finishing cost about the same for any number of outputs, so tiles are large.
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

ReduceJob tile_reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                      const Params& params, const Machine& machine) {
  ReduceJob job;
  job.geometry = geometry;
  job.kernel = {variant.cpu(machine.target), params};
  job.inputs = variant.inputs;
  double cycles = static_cast<double>(job.kernel.cost) / job.kernel.step;
  for (int i = 0; i < variant.operands; ++i) {
    job.codecs[i] = Codec(variant.types[i].stored, variant.types[i].computed, machine.target);
    if (i < variant.inputs) cycles += static_cast<double>(job.codecs[i].size()) / 32;
  }
  const int64_t step = job.kernel.step;
  job.along = runs_along(variant, geometry, step);
  const int scattered = scattered_inputs(variant, job.along ? geometry.reduced : geometry.kept);
  const double values = static_cast<double>(geometry.kept.size()) *
                        static_cast<double>(std::max<int64_t>(geometry.reduced.size(), 1));
  if (job.along) {
    job.leaves = pieces_of(geometry.reduced, kLeafRows * step, 2 * step);
    const int64_t outputs = std::clamp<int64_t>(kAlongTileElements / job.leaves.size(), 1, 64);
    job.tiles = pieces_of(geometry.kept, outputs, outputs);
    // From main memory, several leaves of one row come twice as fast as one leaf of each row. Data
    // in the caches gains nothing, and would pay for more calls of the kernel.
    const double bytes = values * static_cast<double>(job.codecs[0].size());
    if (bytes > 16 * static_cast<double>(machine.l2_bytes) && job.tiles.size() > 1)
      job.leaves_at_once = std::min(job.leaves.count(), kMostLeavesAtOnce);
  } else {
    // Wide rows stream best a few at a time. Many gathered ones should stay in the nearest cache.
    job.leaves = pieces_of(geometry.reduced, kLeafRows, kLeafRows / 4);
    const int64_t gathered = std::max(step, power_of_two_within(4096 / job.leaves.size()));
    // A call can stop between leaves, so a long formula gets narrow ones.
    const int64_t wide =
        std::max(step, power_of_two_within(4096 / terms_per_value(job.kernel.cost)));
    job.tiles =
        pieces_of(geometry.kept,
                  scattered > 0 && job.leaves.size() > 4 ? std::min(gathered, wide) : wide, step);
    job.rows_at_once =
        std::min(job.leaves.size(), kReduceBufferElements / round_up(job.tiles.size(), step));
  }

  job.workers = workers_for(values * (cycles + scattered), machine);
  const int64_t wanted = job.workers > 1 ? job.workers * kTasksPerWorker : 1;
  const int64_t chunks = ceil_div(wanted, job.tiles.count());
  job.chunk_leaves =
      power_of_two_within(chunks > 1 ? job.leaves.count() / chunks : 2 * job.leaves.count());
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, job.tiles.count() * job.chunks()));
  return job;
}

}  // namespace

Planned CpuBackend::reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                           const Params& params, const ReduceVariant* careful) const {
  const ReduceJob job = tile_reduce(variant, geometry, params, machine_);
  std::optional<ReduceJob> retry;
  if (careful != nullptr) retry = tile_reduce(*careful, geometry, params, machine_);
  PlanSummary summary{job.along ? "reduce_along" : "reduce_across",
                      {{"outputs", job.tiles.size()},
                       {"values_per_leaf", job.leaves.size()},
                       {"chunks", job.chunks()}},
                      job.workers};
  summary.evaluator = variant.evaluator;
  const int64_t bytes = std::max(workspace_bytes(job), retry ? workspace_bytes(*retry) : 0);
  return planned({std::move(summary), bytes},
                 [job, retry, owner = variant.owner](const RunArgs& args) {
                   const bool left_range = cpu::run(job, operand_pointers(args), args.workspace);
                   if (left_range && retry)
                     cpu::run(*retry, operand_pointers(args), args.workspace);
                 });
}

}  // namespace lanefold::detail::cpu
