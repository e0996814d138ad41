#include "lanefold/cpu/dispatch.h"
#include "metrics/minkowski/formulas.h"
#include "metrics/minkowski/norm_kernels.h"

namespace lanefold::detail {
namespace {

template <class Norm, class T>
cpu::Bound<cpu::GradientKernel> term_of(const NormChoice& norm, CpuTarget target) {
  return {cpu::gradient_kernel<TraceTerm<Norm, T>, Norm::kWeights, kPowerParams>(target),
          norm.term_power()};
}

}  // namespace

cpu::GradientKernels gradient_kernels(const NormChoice& norm, CpuTarget target) {
  return norm.visit([&]<class Norm, class T>(Norm, T) {
    cpu::GradientKernels kernels;
    kernels.p = norm.p();
    kernels.ignores_scale = norm.root();
    if constexpr (!std::is_same_v<Norm, L0Norm>) {
      kernels.term = term_of<Norm, T>(norm, target);
      if constexpr (!Norm::kZeroWeightAddsZero) {
        using Careful = Trace<CarefulTerm<Norm>, T, T, T, Power<T>>;
        kernels.careful_term = {cpu::gradient_kernel<Careful, 1, kPowerParams>(target), {}};
      }
      if constexpr (Norm::kHasRoot) kernels.general_term = term_of<GeneralNorm, T>(norm, target);
      if constexpr (!std::is_same_v<Norm, L1Norm>) {
        kernels.weights = cpu::map_kernel<TraceProgram<Weights<Norm>, List<T, T>>>(target);
      }
      if constexpr (!std::is_same_v<Norm, MaxNorm>) {
        if (!norm.root())
          kernels.weights =
              cpu::map_kernel<TraceProgram<WeightsWithoutRoot<Norm>, List<T>>>(target);
      }
    }
    return kernels;
  });
}

}  // namespace lanefold::detail
