// Highway includes this once for each instruction set, so it has no include guard.

#include <hwy/highway.h>

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == LANEFOLD_BASELINE_TARGET

HWY_BEFORE_NAMESPACE();
// clang-format off: the second builds on the first.
#include "lanefold/detail/cpu/vector_ops-inl.h"
#include "lanefold/detail/cpu/transpose_loop-inl.h"
// clang-format on

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// One bit for each lane, from the lowest.
template <class D>
HWY_INLINE uint32_t bits_of([[maybe_unused]] D d, hn::Mask<D> mask) {
#if HWY_TARGET == HWY_AVX3
  return mask.raw;
#else
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(d, mask, bytes);
  return bytes[0];
#endif
}

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE

#include "backend/cpu/clusters/centre_loop-inl.h"
#include "backend/cpu/search/bit_loops-inl.h"
#include "backend/cpu/search/byte_rows-inl.h"
#include "backend/cpu/search/deal_loop-inl.h"
#include "backend/cpu/search/rank_loop-inl.h"
#include "backend/cpu/search/score_loop-inl.h"
#include "backend/cpu/search/screen_loops-inl.h"
#include "backend/cpu/search/short_row_loop-inl.h"
#include "backend/cpu/search/tree_loops-inl.h"
// Buckets take the steps of their norms from the tree.
#include "backend/cpu/sampling/bucket_loops-inl.h"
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
