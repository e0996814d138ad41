#include "lanefold/cpu/dispatch.h"
#include "metrics/minkowski/formulas.h"
#include "metrics/minkowski/norm_kernels.h"

namespace lanefold::detail {
namespace {

template <class Norm, class T, bool kScaled, class Finish = void>
cpu::Bound<cpu::FoldKernel> fold_of(const Params& params, CpuTarget target) {
  using Step = TraceStep<std::conditional_t<kScaled, ScaledStep<Norm>, PlainStep<Norm>>, T>;
  using Merge = TraceProgram<MergeOf<Norm>, List<T, T>>;
  return {cpu::fold_kernel<Step, kPowerParams, kScaled, Merge, Finish>(target), params};
}

// The fold, with the finish as its epilogue. That finish must not use its parameters.
template <class Norm, class T, class Formula>
cpu::Bound<cpu::FoldKernel> finishing_fold(CpuTarget target) {
  return fold_of<Norm, T, false, TraceWithPower<Formula, T, 1>>({}, target);
}

// Where terms are cheap, a separate pass to finish would show.
template <class Norm, class T>
cpu::Bound<cpu::FoldKernel> plain_fold(const NormChoice& norm, CpuTarget target) {
  if constexpr (!Norm::kHasRoot) {
    return finishing_fold<Norm, T, Unchanged>(target);
  } else if constexpr (std::is_same_v<Norm, WholeNorm<2>>) {
    return norm.root() ? finishing_fold<Norm, T, Finish<Norm>>(target)
                       : finishing_fold<Norm, T, Finish<void>>(target);
  } else {
    return fold_of<Norm, T, false>(norm.step_power(), target);
  }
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
    kernels.fold = plain_fold<Norm, T>(norm, target);
    kernels.lifts_tiny_points = std::is_same_v<Norm, L1Norm> || (Norm::kHasRoot && norm.p() >= 2);
    if constexpr (Norm::kHasRoot) {
      kernels.scales_by_power_of_two = std::is_same_v<Norm, WholeNorm<2>>;
      const auto power = norm.finish_power();
      kernels.finish = norm.root() ? map_of<Finish<Norm>, T, 1>(power, target)
                                   : map_of<Finish<void>, T, 1>(power, target);
      kernels.largest = plain_fold<MaxNorm, T>(norm, target);
      kernels.settle = map_of<Settle, T, 3>({}, target);
      kernels.scaled = fold_of<Norm, T, true>(kernels.fold.params, target);
      kernels.rescale = norm.root() ? map_of<Rescale<Norm, true>, T, 4>(power, target)
                                    : map_of<RescaleWithoutRoot<Norm>, T, 4>(power, target);
    } else {
      kernels.finish = map_of<Unchanged, T, 1>({}, target);
    }
    return kernels;
  });
}

}  // namespace lanefold::detail
