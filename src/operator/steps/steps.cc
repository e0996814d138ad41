#include "operator/steps/steps.h"

#include "backend/cpu/map/plan.h"
#include "backend/cpu/reduce/plan.h"
#include "backend/cpu/workers.h"
#include "backend/cuda/moves/slab_args.h"
#include "backend/cuda/tiling.h"
#include "core/threads/tasks.h"
#include "metrics/minkowski/norm_plans.h"
#include "operator/moves.h"
#include "operator/pair_shapes.h"

namespace lanefold::detail {
namespace {

template <class Move>
cuda::Launch launch_of(const Move& move, const Gpu& gpu) {
  const cuda::SlabKernels& kernels = cuda::compiled_slab_kernels;
  if constexpr (std::is_same_v<Move, AddToPoints>) {
    return {"add_to_points", kernels.add_to_points,
            std::min<int64_t>(move.rows, gpu.multiprocessors)};
  } else {
    const int64_t blocks =
        ceil_div(move.rows * cuda::lanes_for_row(move.row_length()), cuda::kThreads);
    if (std::is_same_v<Move, TriangleMove>) return {"triangle", kernels.triangle, blocks};
    return {"gather_points", kernels.gather, blocks};
  }
}

}  // namespace

Window input_window(const Call& call, size_t index, Window::Role role) {
  if (!call.inputs[index]) return {};
  return {call.input(index), role, Window::Memory::kInput, static_cast<int64_t>(index)};
}

Window output_window(const Call& call, size_t index, Window::Role role) {
  if (!call.outputs[index]) return {};
  return {call.output(index), role, Window::Memory::kOutput, static_cast<int64_t>(index)};
}

Positions positions_of(const Dims& extents, int axes, const Window& first, const Window& second) {
  Axes<2> merged;
  for (int axis = 0; axis < axes; ++axis)
    merged.push(extents[axis], {first.steps[axis], second.steps[axis]});
  Positions positions{.rank = merged.rank()};
  for (int axis = 0; axis < merged.rank(); ++axis) {
    positions.extents[axis] = merged.extent(axis);
    std::copy_n(merged.strides(axis).begin(), 2, positions.strides[axis]);
  }
  return positions;
}

bool needs_converted_slabs(const Call& call, const Machine& machine) {
  return machine.gpu && std::any_of(call.inputs.begin(), call.inputs.end(), [&](const auto& input) {
           return input && input->dtype != call.dtype;
         });
}

SlabSteps::SlabSteps(const Call& call, const NormChoice& norm, int64_t features,
                     const Machine& machine)
    : op_(call.name),
      norm_(norm),
      features_(std::max<int64_t>(features, 1)),
      machine_(machine),
      dtype_(call.dtype),
      computed_(compute_dtype(call.dtype)),
      copies_points_(needs_converted_slabs(call, machine)) {}

// A plane should stay in the last cache between the steps that use it.
int64_t SlabSteps::plane_pairs() const {
  constexpr int64_t kMebibyte = int64_t{1} << 20;
  const int64_t bytes =
      machine_.gpu ? std::min(machine_.gpu->l2_bytes / 2, 32 * kMebibyte) : 4 * kMebibyte;
  return std::max<int64_t>(bytes / size_of(computed_), 1);
}

Dims SlabSteps::wide_slab(const Dims& shape, int64_t kept_per_row) const {
  constexpr int64_t kRows = 128;
  const int64_t pairs = plane_pairs();
  const int64_t rows = machine_.gpu ? 4 * kRows : kRows;
  // What is kept for each row counts too, where rows are short.
  return choose_slab(shape,
                     {pairs, copies_points_ ? std::max<int64_t>(pairs / features_, 2) : pairs / 4,
                      std::max({pairs / rows, shape.from_end(1) / kSlabsPerRow, kept_per_row})});
}

SlabLimits SlabSteps::distance_limits() const {
  SlabLimits limits = square_limits();
  if (!copies_points_) limits.points = std::max<int64_t>(limits.pairs / 2, 2);
  return limits;
}

SlabLimits SlabSteps::square_limits() const {
  // There are two planes here, and three copies of the points.
  const int64_t pairs = std::max<int64_t>(plane_pairs() / 2, 1);
  return {pairs, std::max<int64_t>(pairs / 2 / features_, 2),
          static_cast<int64_t>(std::sqrt(pairs))};
}

void SlabSteps::map(Script& script, const MapVariant& variant, std::vector<Window> inputs,
                    std::vector<Window> outputs, const Params& params) const {
  std::vector<MapOperand> operands;
  operands.reserve(inputs.size() + outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) operands.push_back({i, 0, inputs[i].spec});
  for (size_t i = 0; i < outputs.size(); ++i) operands.push_back({i, 0, outputs[i].spec});
  script.add(plan_map(op_, variant, operands, params, machine_), std::move(inputs),
             std::move(outputs));
}

void SlabSteps::reduce(Script& script, const ReduceVariant& variant, std::vector<Window> inputs,
                       const Window& output, const Params& params) const {
  const Dims shape = inputs[0].spec.shape;
  AxisSet axes = 0;
  for (int axis = 0; axis < shape.size(); ++axis)
    axes |= repeats_along(output.spec, shape.size() - axis) ? 1U << axis : 0;
  std::vector<TensorSpec> specs;
  specs.reserve(inputs.size());
  for (const Window& input : inputs) specs.push_back(input.spec);
  script.add(
      plan_reduce(op_, variant, make_geometry(shape, axes, specs, output.spec), params, machine_),
      std::move(inputs), {output});
}

void SlabSteps::fill(Script& script, const Window& window, double value) const {
  map(script, fill_variant(computed_), {window}, {window}, {Param{value}});
}

void SlabSteps::convert(Script& script, const Window& from, const Window& to) const {
  const DType target = to.spec.dtype;
  Window source = from;
  const auto step = [&](const MapVariant& variant, bool is_last) {
    const Window next = is_last ? to : script.temporary(variant.types[1].stored, from.spec.shape);
    map(script, variant, {source}, {next});
    source = next;
  };
  if (from.spec.dtype == target) return step(copy_variant(same_size(target)), true);
  if (from.spec.dtype == DType::kBool) step(truth_variant(DType::kUInt8), false);
  if (computed_ == DType::kFloat64) return step(to_float64_variant(source.spec.dtype), true);
  if (kIntegers.contains(source.spec.dtype) && dtype_ != computed_)
    step(to_float32_variant(source.spec.dtype), false);
  if (source.spec.dtype == DType::kFloat32) {
    const auto narrow = dtype_ == DType::kFloat16 ? to_float16_variant : to_bfloat16_variant;
    step(narrow(DType::kFloat32), target == dtype_);
    if (target == dtype_) return;
  }
  step(to_float32_variant(source.spec.dtype), true);
}

Window SlabSteps::in_dtype(Script& script, const Window& window, DType dtype) const {
  if (window.spec.dtype == dtype) return window;
  const Window copy = script.temporary(dtype, window.spec.shape);
  if (window.spec.count() != 0) convert(script, window, copy);
  return copy;
}

Window SlabSteps::widened(Script& script, const Window& window) const {
  return in_dtype(script, window, computed_);
}

Window SlabSteps::distances(Script& script, const Window& x1, const Window& x2,
                            DType result) const {
  const Window slab = script.temporary(result, pair_shape(op_, x1.spec.shape, x2.spec.shape));
  const DType dtype = x1.spec.dtype == computed_ && x2.spec.dtype == computed_ ? computed_ : dtype_;
  const Window rows = copies_points_ ? in_dtype(script, x1, dtype) : x1;
  const Window columns = copies_points_ ? in_dtype(script, x2, dtype) : x2;
  const PairGeometry geometry = make_geometry({&rows.spec, &columns.spec, &slab.spec}, dtype);
  script.add(plan_distances(op_, norm_, geometry, result, machine_), {rows, columns}, {slab});
  return slab;
}

std::array<Window, 2> SlabSteps::gradients(Script& script, const Window& incoming, const Window& x1,
                                           const Window& x2, const Window& distances,
                                           std::array<bool, 2> needed, bool scaled_down) const {
  const std::array results = {needed[0] ? script.temporary(computed_, x1.spec.shape) : Window{},
                              needed[1] ? script.temporary(computed_, x2.spec.shape) : Window{}};
  const auto spec = [](const Window& window) {
    return window.is_present() ? &window.spec : nullptr;
  };
  script.add(plan_gradients(op_, norm_,
                            {&x1.spec, &x2.spec, &incoming.spec, spec(distances), spec(results[0]),
                             spec(results[1])},
                            machine_, scaled_down),
             {incoming, x1, x2, distances}, {results[0], results[1]});
  return results;
}

template <class Move>
std::function<void(const Move&, void*)> SlabSteps::runner_for(const Move& move) const {
  if (machine_.gpu) {
    const cuda::Launch launch = launch_of(move, *machine_.gpu);
    require_kernel(op_, launch.kernel);
    return [launch](const Move& aimed, void* stream) { launch(&aimed, stream); };
  }
  const double cycles =
      static_cast<double>(move.rows) * static_cast<double>(move.row_length() + 16);
  const int workers = std::is_same_v<Move, AddToPoints> ? 1 : workers_for(cycles, machine_);
  return [=](const Move& aimed, void* /*stream*/) {
    run_tasks(workers, aimed.rows, [&](int /*worker*/, TaskQueue& queue) {
      for (int64_t row = 0; queue.take(row);) aimed.run(row, 0, 1);
    });
    note_work(0, aimed.rows * aimed.row_length());
  };
}

template <class Move>
std::optional<LaunchSummary> SlabSteps::launch_for(const Move& move) const {
  if (!machine_.gpu) return std::nullopt;
  return summary_of(launch_of(move, *machine_.gpu));
}

#define LANEFOLD_INSTANTIATE(Move)                                                           \
  template std::function<void(const Move&, void*)> SlabSteps::runner_for(const Move&) const; \
  template std::optional<LaunchSummary> SlabSteps::launch_for(const Move&) const
LANEFOLD_INSTANTIATE(TriangleMove);
LANEFOLD_INSTANTIATE(GatherPoints);
LANEFOLD_INSTANTIATE(AddToPoints);

}  // namespace lanefold::detail
