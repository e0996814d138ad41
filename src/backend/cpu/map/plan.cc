#include "backend/cpu/map/plan.h"

#include "backend/cpu/map/job.h"
#include "backend/cpu/workers.h"
#include "backend/cuda/map/job.h"
#include "backend/cuda/tiling.h"
#include "schedule/geometry.h"

namespace lanefold::detail {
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

cpu::MapJob tile_map(const MapVariant& variant, const OperandAxes& axes, const Params& params,
                     const Machine& machine) {
  constexpr int64_t kShortRow = 64;
  cpu::MapJob job;
  job.kernel = {variant.cpu(machine.target), params};
  job.columns = axes.inner_extent();
  int64_t bytes = 0;
  double cycles = static_cast<double>(job.kernel.cost) / job.kernel.step;
  for (int i = 0; i < variant.operands; ++i) {
    const ElementType& type = variant.types[i];
    job.codecs[i] = cpu::Codec(type.stored, type.computed, machine.target, type.count);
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

  const int64_t room = power_of_two_within(cpu::kMapBufferBytes / bytes);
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

class Map : public Executable {
 public:
  Map(const MapVariant& variant, const std::vector<MapOperand>& operands)
      : inputs_(variant.inputs), count_(variant.operands) {
    for (int i = 0; i < count_; ++i) places_[i] = {operands[i].tensor, operands[i].offset};
  }

  bool works_in_place() const override { return true; }
  PlanSummary summary() const override { return {.kernel = "map", .tiles = {}}; }
  void run(const RunArgs& /*args*/) const override {}

 protected:
  OperandPointers pointers(const RunArgs& args) const {
    OperandPointers data{};
    for (int i = 0; i < count_; ++i) {
      const auto [tensor, offset] = places_[i];
      data[i] = bytes_of(i < inputs_ ? args.inputs[tensor] : args.outputs[tensor]) + offset;
    }
    return data;
  }

 private:
  int inputs_;
  int count_;
  std::array<std::pair<size_t, int64_t>, kMaxOperands> places_;
};

class CpuMap : public Map {
 public:
  CpuMap(const Map& map, const cpu::MapJob& job) : Map(map), job_(job) {}

  PlanSummary summary() const override {
    return {.kernel = "map",
            .tiles = {{"rows", job_.row_pieces.size()}, {"columns", job_.column_pieces.size()}},
            .threads = job_.workers};
  }
  void run(const RunArgs& args) const override { cpu::run(job_, pointers(args)); }

 private:
  cpu::MapJob job_;
};

class CudaMap : public Map {
 public:
  CudaMap(const Map& map, const cuda::MapJob& job) : Map(map), job_(job) {}

  PlanSummary summary() const override {
    const int elements =
        job_.is_dense ? job_.kernels.dense_elements : job_.kernels.strided_elements;
    return {.kernel = "map",
            .tiles = {{"elements_per_thread", elements}},
            .launches = {summary_of(job_.launch(job_.is_dense))}};
  }
  void run(const RunArgs& args) const override {
    cuda::run(job_, pointers(args), args.options.stream);
  }

 private:
  cuda::MapJob job_;
};

}  // namespace

std::unique_ptr<Executable> plan_map(std::string_view op, const MapVariant& variant,
                                     const std::vector<MapOperand>& operands, const Params& params,
                                     const Machine& machine) {
  const Map map(variant, operands);
  const TensorSpec& output = operands.back().spec;
  if (output.count() == 0) return std::make_unique<Map>(map);
  std::vector<TensorSpec> specs;
  specs.reserve(operands.size());
  for (const MapOperand& operand : operands) specs.push_back(operand.spec);
  const OperandAxes axes = merged_axes(output.shape, ~AxisSet{0}, specs, variant.inputs);
  if (machine.gpu) return std::make_unique<CudaMap>(map, gpu_map(op, variant, axes, params));
  return std::make_unique<CpuMap>(map, tile_map(variant, axes, params, machine));
}

}  // namespace lanefold::detail
