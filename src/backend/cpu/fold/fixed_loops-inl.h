// Highway includes this once for each instruction set, so it has no include guard.

#include <hwy/highway.h>

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == LANEFOLD_BASELINE_TARGET

HWY_BEFORE_NAMESPACE();
#include "backend/cpu/fold/grid/window_loops-inl.h"

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class T>
class SkippingLoops {
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});

  static uint32_t bits_of(const T* values) {
    uint32_t all = 0;
    LANEFOLD_UNROLL for (int64_t i = 0; i < kGroup; i += kLanes) {
      std::array<uint8_t, 8> bytes{};
      hn::StoreMaskBits(D{}, hn::Gt(hn::Load(D{}, values + i), hn::Zero(D{})), bytes.data());
      all |= static_cast<uint32_t>(std::bit_cast<uint64_t>(bytes)) << i;
    }
    return all;
  }

  static int keep(uint32_t chosen, const T* group, int64_t values, T* to, int64_t pitch) {
    int kept = 0;
    LANEFOLD_UNROLL for (int64_t i = 0; i < kGroup; i += kLanes) {
      const uint32_t own = (chosen >> i) % (1U << kLanes);
      const auto bytes = std::bit_cast<std::array<uint8_t, 8>>(uint64_t{own});
      const auto mask = hn::LoadMaskBits(D{}, bytes.data());
      for (int64_t k = 0; k < values; ++k) {
        hn::StoreU(hn::Compress(hn::Load(D{}, group + (k * kGroup) + i), mask), D{},
                   to + (k * pitch) + kept);
      }
      kept += static_cast<int>(hn::CountTrue(D{}, mask));
    }
    return kept;
  }

  static void enclose(const T* from, int64_t width, int64_t values, T* ends, int64_t stride) {
    for (int64_t k = 0; k < values; ++k, from += width, ends += 2 * stride) {
      auto low = hn::LoadU(D{}, from);
      auto high = low;
      int64_t numbers = 0;
      for (int64_t i = 0; i < width; i += kLanes) {
        const auto next = hn::LoadU(D{}, from + i);
        low = hn::Min(low, next);
        high = hn::Max(high, next);
        numbers += hn::CountTrue(D{}, hn::Eq(next, next));
      }
      const T widest = numbers == 0 ? NAN : INFINITY;
      ends[0] = numbers == width ? hn::GetLane(hn::MinOfLanes(D{}, low)) : -widest;
      ends[stride] = numbers == width ? hn::GetLane(hn::MaxOfLanes(D{}, high)) : widest;
    }
  }

  // Several vectors at a time hide the latency of their sums.
  template <int64_t kVectors>
  static HWY_INLINE void filter_some(const T* from, int64_t stride, std::span<const T> taps,
                                     T* to) {
    hn::Vec<D> sums[kVectors];
    LANEFOLD_UNROLL for (auto& sum : sums) sum = hn::Zero(D{});
    for (const T tap : taps) {
      LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) sums[i] =
          hn::MulAdd(hn::Set(D{}, tap), hn::LoadU(D{}, from + (i * kLanes)), sums[i]);
      from += stride;
    }
    LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i)
        hn::StoreU(sums[i], D{}, to + (i * kLanes));
  }

  static void filter(const T* from, int64_t stride, std::span<const T> taps, T* to, int64_t count) {
    int64_t i = 0;
    for (; i + (8 * kLanes) <= count; i += 8 * kLanes)
      filter_some<8>(from + i, stride, taps, to + i);
    for (; i + (3 * kLanes) <= count; i += 3 * kLanes)
      filter_some<3>(from + i, stride, taps, to + i);
    for (; i < count; i += kLanes) filter_some<1>(from + i, stride, taps, to + i);
  }

 public:
  static constexpr FixedLoops<T> kKernel = {&bits_of,
                                            &keep,
                                            &enclose,
                                            &WindowLoops<T>::place,
                                            &WindowLoops<T>::spread,
                                            &WindowLoops<T>::gather,
                                            &filter};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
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
