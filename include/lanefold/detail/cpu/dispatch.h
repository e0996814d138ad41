// Compiles the inner loops for every shipped target, and picks one at run time.
// Only Highway's headers are used: nothing links its library.
#pragma once

#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/core/pair_operand.h"
#include "lanefold/detail/cpu/kernel.h"
#include "lanefold/detail/cpu/sign_term.h"
#include "lanefold/detail/cpu/targets.h"
#include "lanefold/detail/expr/basic.h"
#include "lanefold/detail/expr/half.h"
#include "lanefold/detail/expr/programs.h"
#include "lanefold/detail/expr/scalar.h"

#define HWY_TARGET_INCLUDE "lanefold/detail/cpu/per_target-inl.h"
// clang-format off: the last pass, for the static target, must follow the others.
#include <hwy/foreach_target.h>
#include "lanefold/detail/cpu/per_target-inl.h"
// clang-format on

namespace lanefold::detail::cpu {

template <class Program>
const MapKernel& map_kernel(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, MapLoop<Program>);
}

template <class Reduction>
const ReduceKernel& reduce_kernel(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, ReduceLoops<Reduction>);
}

template <class Step, size_t kParams, bool kScaled, class Merge, class Finish = void>
const DistanceKernel& distance_kernel(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, FoldLoop<Step, kParams, kScaled, Merge, Finish>);
}

template <class Term, size_t kWeights, size_t kParams>
const GradientKernel& gradient_kernel(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, GradientLoop<Term, kWeights, kParams>);
}

}  // namespace lanefold::detail::cpu
