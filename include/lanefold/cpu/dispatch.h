// Compiles the inner loops for every shipped target, and picks one at run time.
// Only Highway's headers are used: nothing links its library.
#pragma once

#include "lanefold/cpu/kernel.h"
#include "lanefold/expr/half.h"
#include "lanefold/expr/programs.h"
#include "lanefold/expr/scalar.h"

#ifdef HWY_HIGHWAY_INCLUDED
#error "lanefold: keep operator definitions and your own Highway code in separate files"
#endif

// Highway's assertions, which unoptimised and sanitised builds turn on, would need its library.
#ifndef HWY_IS_DEBUG_BUILD
#define HWY_IS_DEBUG_BUILD 0
#endif

// Each further target costs every operator file seconds of compile time. All three x86 targets
// are built whatever -march says, because the library packs data for the target it chose.
#if defined(__x86_64__)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS                                                                       \
  (~((LANEFOLD_WIDEST_TARGET >= 2 ? HWY_AVX3 : 0) | (LANEFOLD_WIDEST_TARGET >= 1 ? HWY_AVX2 : 0) | \
     LANEFOLD_BASELINE_TARGET))
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
// Otherwise Highway 1.0 compiles NEON with "+crypto", which GCC leaves off implicit constructors.
#include <hwy/detect_targets.h>
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#endif

#if !defined(__x86_64__)
#define LANEFOLD_BASELINE_TARGET HWY_STATIC_TARGET
#elif __has_include(<hwy/timer.h>)  // Arrived in the same release as the SSE2 target, or later.
#define LANEFOLD_BASELINE_TARGET HWY_SSE2
#else
#define HWY_BROKEN_EMU128 1  // So that the choice does not vary with the compiler.
#define LANEFOLD_BASELINE_TARGET HWY_SCALAR
#endif

#define LANEFOLD_UNROLL _Pragma("GCC unroll 16")

#define HWY_TARGET_INCLUDE "lanefold/cpu/per_target-inl.h"
// clang-format off: the last pass, for the static target, must follow the others.
#include <hwy/foreach_target.h>
#include "lanefold/cpu/per_target-inl.h"
// clang-format on

#if defined(__x86_64__) && LANEFOLD_WIDEST_TARGET == 1
#define LANEFOLD_KERNEL_FOR(target, ...) \
  ((target) == CpuTarget::kBaseline ? baseline::__VA_ARGS__::kKernel : avx2::__VA_ARGS__::kKernel)
#elif defined(__x86_64__) && LANEFOLD_WIDEST_TARGET == 2
#define LANEFOLD_KERNEL_FOR(target, ...)                         \
  ((target) == CpuTarget::kAvx512 ? avx512::__VA_ARGS__::kKernel \
   : (target) == CpuTarget::kAvx2 ? avx2::__VA_ARGS__::kKernel   \
                                  : baseline::__VA_ARGS__::kKernel)
#else
#define LANEFOLD_KERNEL_FOR(target, ...) ((void)(target), baseline::__VA_ARGS__::kKernel)
#endif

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
const FoldKernel& fold_kernel(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, FoldLoop<Step, kParams, kScaled, Merge, Finish>);
}

template <class Term, size_t kWeights, size_t kParams>
const GradientKernel& gradient_kernel(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, GradientLoop<Term, kWeights, kParams>);
}

template <class T>
TransposeLoop transpose_loop(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, Transpose<T>);
}

template <class T>
ScanLoop scan_loop(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, Scan<T>);
}

}  // namespace lanefold::detail::cpu
