// The instruction sets for which Highway compiles a file's loops. It comes before foreach_target.h.
#pragma once

#include "lanefold/detail/core/machine.h"
#include "lanefold/detail/cpu/kernel.h"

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
