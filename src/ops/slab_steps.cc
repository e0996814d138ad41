#include "ops/slab_steps.h"

#include "core/tasks.h"
#include "cuda/slab_args.h"
#include "ops/moves.h"
#include "ops/norm_plans.h"
#include "ops/pair_shapes.h"
#include "plan/gpu_tiling.h"
#include "plan/map.h"
#include "plan/reduce.h"
#include "plan/workers.h"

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

SlabSteps::SlabSteps(const Call& call, const NormChoice& norm, int64_t features,
                     const Machine& machine)
    : op_(call.name),
      norm_(norm),
      features_(std::max<int64_t>(features, 1)),
      machine_(machine),
      computed_(compute_dtype(call.input(0).dtype)) {}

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
  return choose_slab(
      shape,
      {pairs, pairs / 4, std::max({pairs / rows, shape.from_end(1) / kSlabsPerRow, kept_per_row})});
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
  const DType source = from.spec.dtype;
  const DType target = to.spec.dtype;
  const MapVariant& variant = source == target             ? copy_variant(same_size(source))
                              : target == DType::kFloat16  ? to_float16_variant(source)
                              : target == DType::kBFloat16 ? to_bfloat16_variant(source)
                                                           : widen_variant(source);
  map(script, variant, {from}, {to});
}

Window SlabSteps::widened(Script& script, const Window& window) const {
  if (window.spec.dtype == computed_) return window;
  const Window copy = script.temporary(computed_, window.spec.shape);
  convert(script, window, copy);
  return copy;
}

Window SlabSteps::distances(Script& script, const Window& x1, const Window& x2,
                            DType result) const {
  const Window slab = script.temporary(result, pair_shape(op_, x1.spec.shape, x2.spec.shape));
  script.add(
      plan_distances(op_, norm_, make_geometry({&x1.spec, &x2.spec, &slab.spec}), result, machine_),
      {x1, x2}, {slab});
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
