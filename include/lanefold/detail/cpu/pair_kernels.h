// Compiles the loops of a Fold or a Slope, for every target.
#pragma once

#include "lanefold/detail/cpu/dispatch.h"
#include "lanefold/detail/expr/pairs.h"

namespace lanefold::detail::cpu {

/// A light finish runs in the fold's own tiles, where a second pass would show.
template <class Initial, class Step, size_t kParams, class Merge, class Finish>
DistanceKernel finishing_fold(Fold<Initial, Step, kParams, Merge, Finish> /*fold*/,
                              CpuTarget target) {
  using InTiles = std::conditional_t<(kCost<Finish> <= kHeavyCost), Finish, void>;
  return distance_kernel<Step, kParams, false, Merge, InTiles>(target).from(value_of(Initial{}));
}

template <class Initial, class Step, size_t kParams, class Merge, class Finish>
DistanceKernels kernels_of(Fold<Initial, Step, kParams, Merge, Finish> fold, CpuTarget target,
                           bool /*root*/) {
  return {.fold = finishing_fold(fold, target), .finish = map_kernel<Finish>(target)};
}

template <class Initial, class Step, size_t kParams, class Merge, class Finish, class PlainFinish,
          class Largest, class Settle, class Scaled, class Rescale, class PlainRescale>
DistanceKernels kernels_of(
    Fold<Initial, Step, kParams, Merge, Finish,
         Rescaling<PlainFinish, Largest, Settle, Scaled, Rescale, PlainRescale>> /*fold*/,
    CpuTarget target, bool root) {
  // With and without the root, finishing in the tiles takes two kernels. Only a square repays that.
  constexpr bool kInTiles = kCost<Step> <= 3;
  using WithRoot = std::conditional_t<kInTiles, Finish, void>;
  using WithoutRoot = std::conditional_t<kInTiles, PlainFinish, void>;
  const DistanceKernel& fold =
      root ? distance_kernel<Step, kParams, false, Merge, WithRoot>(target)
           : distance_kernel<Step, kParams, false, Merge, WithoutRoot>(target);
  return {.fold = fold.from(value_of(Initial{})),
          .finish = root ? map_kernel<Finish>(target) : map_kernel<PlainFinish>(target),
          .largest = finishing_fold(Largest{}, target),
          .settle = map_kernel<Settle>(target),
          .scaled = distance_kernel<Scaled, kParams, true, Merge>(target).from(value_of(Initial{})),
          .rescale = root ? map_kernel<Rescale>(target) : map_kernel<PlainRescale>(target)};
}

template <class Term, size_t kWeights, size_t kParams, class Weights, class PlainWeights,
          class Careful, class Repairer>
GradientKernels kernels_of(
    Slope<Term, kWeights, kParams, Weights, PlainWeights, Careful, Repairer> /*slope*/,
    CpuTarget target, bool root) {
  using WithDistance = std::conditional_t<std::is_void_v<Weights>, PlainWeights, Weights>;
  using Without = std::conditional_t<std::is_void_v<PlainWeights>, Weights, PlainWeights>;
  GradientKernels kernels{
      .weights = root ? map_kernel<WithDistance>(target) : map_kernel<Without>(target),
      .term = gradient_kernel<Term, kWeights, kParams>(target)};
  if constexpr (!std::is_void_v<Careful>)
    kernels.careful_term = gradient_kernel<Careful, kWeights, kParams>(target);
  if constexpr (std::is_same_v<Term, SignTerm>) {
    kernels.minds_infinite_weights = target != CpuTarget::kBaseline;
    if (kernels.minds_infinite_weights)
      kernels.careful_term = gradient_kernel<CarefulSignTerm, kWeights, kParams>(target);
  }
  if constexpr (!std::is_void_v<typename Repairer::Term>)
    kernels.repair_term = gradient_kernel<typename Repairer::Term, 3, kParams>(target);
  return kernels;
}

}  // namespace lanefold::detail::cpu
