#include "backend/cpu/backend.h"
#include "backend/cpu/map/job.h"

namespace lanefold::detail::cpu {
namespace {

// An operand that is nearer in memory along another axis than along the innermost one is read in
// tiles of those two axes. Returns that axis, or -1.
int transposed_axis(const OperandAxes& axes, int operands) {
  for (int i = 0; i < operands; ++i) {
    int nearest = axes.rank() - 1;
    for (int axis = 0; axis < axes.rank(); ++axis) {
      const int64_t stride = std::abs(axes.strides(axis)[i]);
      if (stride != 0 && stride < std::abs(axes.strides(nearest)[i])) nearest = axis;
    }
    if (nearest != axes.rank() - 1) return nearest;
  }
  return -1;
}

MapJob tile_map(const MapVariant& variant, const OperandAxes& axes, const Params& params,
                const Machine& machine) {
  constexpr int64_t kShortRow = 64;
  MapJob job;
  job.kernel = {variant.cpu(machine.target), params};
  job.columns = axes.inner_extent();
  int64_t bytes = 0;
  double cycles = static_cast<double>(job.kernel.cost) / job.kernel.step;
  for (int i = 0; i < variant.operands; ++i) {
    const ElementType& type = variant.types[i];
    job.codecs[i] = Codec(type.stored, type.computed, machine.target, type.count);
    job.column_strides[i] = job.columns == 1 ? type.stored_bytes() : axes.inner_strides()[i];
    bytes += job.codecs[i].computed_size();
    const bool scattered =
        job.column_strides[i] != type.stored_bytes() && job.column_strides[i] != 0;
    cycles += scattered ? 1 : static_cast<double>(type.stored_bytes()) / 24;
  }

  const int transposed = transposed_axis(axes, variant.operands);
  for (int axis = 0; axis + 1 < axes.rank(); ++axis) {
    if (axis != transposed) job.rows.push(axes.extent(axis), axes.strides(axis));
  }
  if (transposed >= 0) job.rows.push(axes.extent(transposed), axes.strides(transposed));

  const int64_t room = power_of_two_within(kMapBufferBytes / bytes);
  const int64_t tall = transposed >= 0 ? std::min<int64_t>(job.rows.inner_extent(), 16) : 1;
  const int64_t width =
      std::min(job.columns, std::max(power_of_two_within(room / tall), kShortRow));
  job.flat = job.columns < kShortRow && job.rows.size() > 1;
  job.column_pieces = Pieces(job.columns, job.columns, width);
  job.row_pieces = Pieces(job.rows.size(), job.rows.inner_extent(), room / width);
  job.workers = workers_for(cycles * static_cast<double>(axes.size()), machine);
  // A server's last cache is large, but not all of it serves one program.
  constexpr int64_t kMostCached = int64_t{48} << 20;
  const int64_t total = saturating_mul(axes.size(), bytes);
  job.streams =
      variant.operands == variant.inputs + 1 && total > std::min(2 * machine.l3_bytes, kMostCached);
  // With one piece each, threads meet the same data in their own caches from call to call.
  const int64_t tasks = total <= 2 * machine.l2_bytes * job.workers ? 1 : kTasksPerWorker;
  job.direct_piece = round_up(ceil_div(job.columns, job.workers * tasks), 256);
  return job;
}

}  // namespace

Planned CpuBackend::map_over(const MapVariant& variant, const OperandAxes& axes,
                             const Params& params) const {
  const MapJob job = tile_map(variant, axes, params, machine_);
  PlanSummary summary{
      "map", {{"rows", job.row_pieces.size()}, {"columns", job.column_pieces.size()}}, job.workers};
  summary.evaluator = variant.evaluator;
  return planned(
      {.summary = std::move(summary), .works_in_place = true},
      [job, owner = variant.owner](const RunArgs& args) { cpu::run(job, operand_pointers(args)); });
}

}  // namespace lanefold::detail::cpu
