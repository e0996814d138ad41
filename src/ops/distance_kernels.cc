#include "lanefold/cpu/dispatch.h"
#include "ops/norm_formulas.h"
#include "ops/norm_kernels.h"

namespace lanefold::detail {
namespace {

template <class Norm, class T, bool kScaled>
cpu::Bound<cpu::FoldKernel> fold_of(const Params& params, CpuTarget target) {
  using Step = TraceStep<std::conditional_t<kScaled, ScaledStep<Norm>, PlainStep<Norm>>, T>;
  return {cpu::fold_kernel<Step, kPowerParams, kScaled, TraceProgram<MergeOf<Norm>, List<T, T>>>(
              target),
          params};
}

template <class Formula, class T, size_t kInputs>
cpu::Bound<cpu::MapKernel> map_of(const Params& params, CpuTarget target) {
  return {cpu::map_kernel<TraceWithPower<Formula, T, kInputs>>(target), params};
}

}  // namespace

cpu::DistanceKernels distance_kernels(const NormChoice& norm, CpuTarget target) {
  return norm.visit([&]<class Norm, class T>(Norm, T) {
    cpu::DistanceKernels kernels;
    kernels.symmetric = true;
    kernels.fold = fold_of<Norm, T, false>(norm.step_power(), target);
    if constexpr (Norm::kHasRoot) {
      const auto power = norm.finish_power();
      kernels.finish = norm.root() ? map_of<Finish<Norm>, T, 1>(power, target)
                                   : map_of<Finish<void>, T, 1>(power, target);
      kernels.largest = fold_of<MaxNorm, T, false>({}, target);
      kernels.settle = map_of<Settle, T, 3>({}, target);
      kernels.scaled = fold_of<Norm, T, true>(kernels.fold.params, target);
      kernels.rescale = norm.root() ? map_of<Rescale<Norm>, T, 4>(power, target)
                                    : map_of<Rescale<void>, T, 4>(power, target);
    } else {
      kernels.finish = map_of<Unchanged, T, 1>({}, target);
    }
    return kernels;
  });
}

}  // namespace lanefold::detail
