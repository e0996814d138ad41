#include "metrics/minkowski/norm_plans.h"

#include "backend/cpu/pairwise/plan.h"
#include "backend/cuda/pairwise/plan.h"
#include "metrics/minkowski/norm_kernels.h"

namespace lanefold::detail {
namespace {

cuda::BoundMetric cuda_metric(const NormChoice& norm) {
  return {norm.visit([]<class Norm, class T>(Norm, T) { return &cuda::compiled_norm<Norm, T>; }),
          norm.step_power(), norm.finish_power(), norm.root()};
}

cuda::BoundGradient cuda_gradient(const NormChoice& norm) {
  return {
      norm.visit([]<class Norm, class T>(Norm, T) { return &cuda::compiled_gradient<Norm, T>; }),
      norm.term_power(), norm.p(), norm.gradient_needs_distance()};
}

}  // namespace

std::unique_ptr<Executable> plan_distances(std::string_view op, const NormChoice& norm,
                                           const PairGeometry& geometry, DType result,
                                           const Machine& machine) {
  if (machine.gpu)
    return plan_gpu_pairwise(op, norm.name(), geometry, result, cuda_metric(norm), *machine.gpu);
  return plan_pairwise(norm.name(), geometry, result, distance_kernels(norm, machine.target),
                       machine);
}

std::unique_ptr<Executable> plan_gradients(std::string_view op, const NormChoice& norm,
                                           PairSpecs specs, const Machine& machine,
                                           bool scaled_down) {
  // A distance rounded to 16 bits no longer equals its largest difference, nor is it accurate
  // enough.
  const DType dtype = gradient_dtype(specs);
  if (!norm.gradient_needs_distance() || compute_dtype(dtype) != dtype) specs[kDistances] = nullptr;
  if (machine.gpu) {
    return plan_gpu_pairwise_backward(op, norm.name(), specs, cuda_metric(norm),
                                      cuda_gradient(norm), *machine.gpu);
  }
  return plan_pairwise_backward(norm.name(), specs, distance_kernels(norm, machine.target),
                                gradient_kernels(norm, machine.target), scaled_down, machine);
}

}  // namespace lanefold::detail
