// Compiles a definition's CUDA kernels, and leaves them where its Operator will look.
#pragma once

#include "lanefold/detail/cuda/farthest_kernel.h"
#include "lanefold/detail/cuda/few_kernel.h"
#include "lanefold/detail/cuda/gradient_kernel.h"
#include "lanefold/detail/cuda/map_kernel.h"
#include "lanefold/detail/cuda/reduce_kernel.h"
#include "lanefold/detail/cuda/short_scan_kernel.h"
#include "lanefold/detail/cuda/thin_kernel.h"
#include "lanefold/detail/cuda/tile_kernel.h"
#include "lanefold/detail/cuda/tiny_gradient_kernel.h"
#include "lanefold/detail/ops/definition.h"

namespace lanefold::detail::cuda {

template <class... Part>
constexpr MapKernels kernels_for(Mapping<Part...> request) {
  using Map = MapKernel<decltype(request)>;
  return {kKernelOf<typename Map::Dense>, kKernelOf<typename Map::Strided>, Map::kPacket};
}

template <class... Part>
constexpr ReduceKernels kernels_for(Reduction<Part...> request) {
  using Reduce = ReduceKernel<decltype(request)>;
  return {kKernelOf<typename Reduce::template Pass<typename Reduce::FromInputs>>,
          kKernelOf<typename Reduce::template Pass<typename Reduce::FromPartials>>,
          Reduce::kStates};
}

template <class Initial, class Step, size_t kParams, class... Rest>
constexpr MetricKernels kernels_for(Fold<Initial, Step, kParams, Rest...> request) {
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
  if constexpr (kCost<Step> <= 4) {
    kernels.scan = kKernelOf<ScanKernel<Request>>;
    kernels.short_scan = kKernelOf<ShortScanKernel<Request>>;
    kernels.farthest = kKernelOf<FarthestKernel<Request>>;
  }
  return kernels;
}

template <class Term, size_t kWeights, size_t kParams, class Weights, class PlainWeights,
          class Careful, class Repairer>
constexpr GradientKernels kernels_for(
    Slope<Term, kWeights, kParams, Weights, PlainWeights, Careful, Repairer> request) {
  using Request = decltype(request);
  GradientKernels kernels{
      kKernelOf<GradientKernel<Request>>, {}, kKernelOf<CloseKernel<TypeOf<Term>>>};
  if constexpr (SlopeParts<Request>::kRaisesFlags) {
    using Repair = typename Repairer::template AsSlope<kParams>;
    kernels.repair = kKernelOf<GradientKernel<Repair>>;
    kernels.tiny = kKernelOf<TinyGradientKernel<Request, Repair>>;
  } else {
    kernels.tiny = kKernelOf<TinyGradientKernel<Request, void>>;
  }
  return kernels;
}

template <class Request>
void attach(Request request) {
  compiled<Request> = {kernels_for(request)};
}
template <class Rules, class Stored, size_t kParams>
void attach(TracedMetric<Rules, Stored, kParams> metric [[maybe_unused]]) {
  if constexpr (decltype(metric)::kIsOneFold) attach(metric.fold());
}

bool attach_all(const auto& definition) {
  definition.for_each_request([](auto request) { attach(request); });
  return true;
}

}  // namespace lanefold::detail::cuda
