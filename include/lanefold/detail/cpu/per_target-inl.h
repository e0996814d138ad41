// Highway includes this once for each instruction set, so it has no include guard.

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == LANEFOLD_BASELINE_TARGET

HWY_BEFORE_NAMESPACE();
// clang-format off: each file builds on those above it.
#include "lanefold/detail/cpu/vector_ops-inl.h"
#include "lanefold/detail/cpu/evaluate-inl.h"
#include "lanefold/detail/cpu/map_loop-inl.h"
#include "lanefold/detail/cpu/reduce_loop-inl.h"
#include "lanefold/detail/cpu/fold_loop-inl.h"
#include "lanefold/detail/cpu/gradient_loop-inl.h"
#include "lanefold/detail/cpu/transpose_loop-inl.h"
#include "lanefold/detail/cpu/scan_loop-inl.h"
#include "lanefold/detail/cpu/primitive_loop-inl.h"
// clang-format on
HWY_AFTER_NAMESPACE();

namespace lanefold::detail::cpu {
#if HWY_TARGET == HWY_AVX3
namespace avx512 = HWY_NAMESPACE;
#elif HWY_TARGET == HWY_AVX2
namespace avx2 = HWY_NAMESPACE;
#else
namespace baseline = HWY_NAMESPACE;
#endif
}  // namespace lanefold::detail::cpu

#endif
