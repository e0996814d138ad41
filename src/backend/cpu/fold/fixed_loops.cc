#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "backend/cpu/fold/skip_loops.h"
#include "core/threads/run_context.h"
#include "lanefold/detail/cpu/targets.h"
#include "lanefold/detail/expr/binary_log.h"

#define HWY_TARGET_INCLUDE "backend/cpu/fold/fixed_loops-inl.h"
// clang-format off: the last pass, for the static target, must follow the others.
#include <hwy/foreach_target.h>
#include "backend/cpu/fold/fixed_loops-inl.h"
// clang-format on

namespace lanefold::detail::cpu {

template <class T>
FixedLoops<T> fixed_loops(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, SkippingLoops<T>);
}

template FixedLoops<float> fixed_loops(CpuTarget);
template FixedLoops<double> fixed_loops(CpuTarget);

}  // namespace lanefold::detail::cpu
