#include "backend/cuda/backend.h"

namespace lanefold::detail::cuda {

Planned CudaBackend::map_over(const MapVariant& variant, const OperandAxes& axes,
                              const Params& params) const {
  const MapKernels& kernels = *variant.cuda;
  require(kernels.dense);
  StridedMapArgs args{};
  std::ranges::copy(params, args.params);
  args.count = axes.size();
  args.axes = add_group(args.space, {}, axes);
  bool is_dense = axes.rank() == 1;
  for (int i = 0; i < variant.operands; ++i)
    is_dense = is_dense && axes.inner_strides()[i] == variant.types[i].stored_bytes();

  const auto blocks = [&](int64_t elements) { return ceil_div(args.count, elements * kThreads); };
  const Launch strided{"strided_map", kernels.strided, blocks(kStridedElements)};
  const Launch best =
      is_dense ? Launch{"dense_map", kernels.dense, blocks(kernels.dense_elements)} : strided;
  const int elements = is_dense ? kernels.dense_elements : kStridedElements;
  PlanSummary summary{
      "map", {{"elements_per_thread", elements}}, 1, {best.summary()}, variant.evaluator};
  return planned({.summary = std::move(summary), .works_in_place = true},
                 [=, owner = variant.owner](const RunArgs& run) {
                   StridedMapArgs aimed = args;
                   std::ranges::copy(operand_pointers(run), aimed.data);
                   // The dense kernel also needs aligned data, which only a run can tell.
                   const bool aligned = std::ranges::all_of(aimed.data, [](const std::byte* first) {
                     return reinterpret_cast<uintptr_t>(first) % 16 == 0;
                   });
                   (aligned ? best : strided)(&aimed, run.options.stream);
                 });
}

}  // namespace lanefold::detail::cuda
