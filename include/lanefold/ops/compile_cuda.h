// Compiles a definition's CUDA kernels, and leaves them where its Operator will look.
#pragma once

#include "lanefold/cuda/few_kernel.h"
#include "lanefold/cuda/map_kernel.h"
#include "lanefold/cuda/reduce_kernel.h"
#include "lanefold/cuda/thin_kernel.h"
#include "lanefold/cuda/tile_kernel.h"
#include "lanefold/ops/definition.h"

namespace lanefold::detail::cuda {

template <class... Part>
constexpr MapKernels kernels_for(Mapping<Part...> request) {
  return MapKernel<decltype(request)>::kKernels;
}

template <class... Part>
constexpr ReduceKernels kernels_for(Reduction<Part...> request) {
  return ReduceKernel<decltype(request)>::kKernels;
}

template <class Initial, class Step, size_t kParams, class... Rest>
constexpr MetricKernels kernels_for(Metric<Initial, Step, kParams, Rest...> request) {
  using Request = decltype(request);
  MetricKernels kernels{.few = kKernelOf<FewKernel<Request>>,
                        .thin = kKernelOf<ThinKernel<Request>>,
                        .tile = kKernelOf<TileKernel<Request, 4>>,
                        .large_tile = {},
                        .rescales = MetricParts<Request>::kRescales,
                        .cost = kCost<Step>};
  // Only beside a few float32 instructions do the loads from shared memory matter.
  if constexpr (kCost<Step> <= 6 && sizeof(TypeOf<Step>) == 4)
    kernels.large_tile = kKernelOf<TileKernel<Request, 8>>;
  return kernels;
}

template <DTypeSet kDTypes, class Tracer>
bool attach_all(const Definition<kDTypes, Tracer>& definition) {
  definition.for_each_request([]<class Request>(Request request, auto /*stored*/) {
    compiled<Request> = {kernels_for(request)};
  });
  return true;
}

}  // namespace lanefold::detail::cuda
