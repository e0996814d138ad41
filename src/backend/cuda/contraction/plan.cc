#include "backend/cuda/backend.h"
#include "backend/cuda/formulas/source.h"
#include "core/message.h"

namespace lanefold::detail::cuda {
namespace {

// The largest square that fits the registers and leaves enough threads.
int64_t side_for(const Contraction& form, const Gpu& gpu) {
  const int64_t words =
      int64_t{size_of(form.dtype)} / 4 * (form.sums() + form.count(Contraction::kCell));
  const bool is_light =
      graph::lower(form.step.code, form.dtype == DType::kFloat64).instructions.size() <= 32;
  int64_t side = is_light && words <= 4 ? 4 : words <= 16 ? 2 : 1;
  const auto threads = [&] {
    return form.batch.size() * (form.rows / side) * (form.columns / side);
  };
  while (side > 1 && threads() < busy_threads(gpu) / 8) side /= 2;
  return side;
}

// The levels of a sum's tree, rounded up to one of three values so that few kernels are compiled.
int levels_for(int64_t depth) { return depth <= kSumBlock ? 0 : depth <= kSumBlock << 8 ? 8 : 53; }

uint32_t inputs_with(const Contraction& form, Contraction::Role role) {
  uint32_t mask = 0;
  for (int i = 0; i < form.inputs(); ++i) mask |= form.roles[i] == role ? 1U << i : 0;
  return mask;
}

std::string initial_and_merge(const Contraction& form) {
  graph::Graph graph;
  std::vector<Id> inputs;
  std::vector<Id> initial;
  std::vector<Id> merged;
  inputs.reserve(size_t{2} * form.sums());
  for (int i = 0; i < 2 * form.sums(); ++i)
    inputs.push_back(graph.input(graph::kX1 + i, graph::kRows));
  for (int i = 0; i < form.sums(); ++i) {
    initial.push_back(graph.constant(graph::initial_of(form.reductions[i])));
    merged.push_back(
        graph.apply(graph::merge_of(form.reductions[i]), {inputs[i], inputs[form.sums() + i]}));
  }
  return define_code("Initial", graph::extract(graph, {}, initial, {}), form.dtype) +
         define_code("Merge", graph::extract(graph, inputs, merged, {}), form.dtype);
}

ContractionArgs arguments_of(const Contraction& form, int64_t side) {
  ContractionArgs args{};
  std::ranges::copy(form.step.params, args.params);
  for (int i = 0; i < kMaxStepOperands; ++i) {
    const auto& [row, column, depth] = form.strides[i];
    std::ranges::copy(std::array{row, column, depth}, args.strides[i]);
  }
  args.batch_rank = form.batch.rank();
  for (int axis = 0; axis < form.batch.rank(); ++axis) {
    args.batch_extents[axis] = form.batch.extent(axis);
    std::ranges::copy(form.batch.strides(axis), args.batch_strides[axis]);
  }
  args.rows = form.rows;
  args.columns = form.columns;
  args.depth = form.depth;
  args.row_groups = divisor_of(ceil_div(form.rows, side));
  args.column_groups = divisor_of(ceil_div(form.columns, side));
  args.threads = form.batch.size() * args.row_groups.value * args.column_groups.value;
  return args;
}

}  // namespace

Planned CudaBackend::contract(const Contraction& contraction) const {
  const int64_t side = side_for(contraction, gpu_);
  graph::Kernel step = contraction.step;
  step.inputs += contraction.sums();
  const std::string body = join("ContractionKernel<Initial, Formula, Merge, ",
                                inputs_with(contraction, Contraction::kRow), ", ",
                                inputs_with(contraction, Contraction::kColumn),
                                contraction.is_masked ? ", true, " : ", false, ", side, ", ",
                                levels_for(contraction.depth), ">");
  const auto owner = lazy_kernel(step, contraction.dtype, body, initial_and_merge(contraction));
  const ContractionArgs args = arguments_of(contraction, side);
  const auto launches = [args, owner](Arena& /*arena*/, auto launch) {
    launch(Launch{"contraction", owner->kernel(), ceil_div(args.threads, kThreads)}, args);
  };
  return plan_launches({{"contraction", {}, 1, {}, "nvrtc"}}, launches,
                       operand_pointers<kMaxStepOperands>);
}

}  // namespace lanefold::detail::cuda
