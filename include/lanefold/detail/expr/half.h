// Conversions between float and the 16-bit floats, for targets with no instruction that is right
// on every input. Narrowing rounds to nearest even and overflows to infinity. NaN stays NaN.
#pragma once

#include "lanefold/detail/expr/basic.h"

namespace lanefold::detail {

struct WidenFloat16 {
  constexpr auto operator()(auto half) const {
    const auto word = convert<int32_t>(bits(half));
    const auto moved = (word & 0x7FFF) << 13;
    const auto normal = moved + ((127 - 15) << 23);
    // Lending a subnormal the leading bit of the smallest normal avoids slow subnormal arithmetic.
    const auto subnormal = expr::bit_cast<float>(normal + (1 << 23)) - 0x1p-14F;
    const auto magnitude = where(moved < (1 << 23), expr::bit_cast<int32_t>(subnormal),
                                 where(moved < (31 << 23), normal, moved | 0x7F800000));
    return expr::bit_cast<float>(magnitude | ((word & 0x8000) << 16));
  }
};

struct NarrowToFloat16 {
  constexpr auto operator()(auto x) const {
    const auto word = expr::bit_cast<int32_t>(abs(x));
    const auto normal = (word - ((127 - 15) << 23) + 0xFFF + ((word >> 13) & 1)) >> 13;
    // The last place of 0.5 is the last place of a float16 subnormal, so the addition rounds.
    const auto subnormal = expr::bit_cast<int32_t>(abs(x) + 0.5F) - 0x3F000000;
    const auto magnitude = where(abs(x) < 0x1p-14F, subnormal, quick_min(normal, 0x7C00));
    const auto sign = (expr::bit_cast<int32_t>(x) >> 16) & 0x8000;
    return expr::bit_cast<Float16>(convert<uint16_t>(where(isnan(x), 0x7E00, magnitude) | sign));
  }
};

struct WidenBFloat16 {
  constexpr auto operator()(auto half) const {
    return expr::bit_cast<float>(convert<uint32_t>(bits(half)) << 16);
  }
};

struct NarrowToBFloat16 {
  constexpr auto operator()(auto x) const {
    const auto rounded = bits(x) + 0x7FFF + ((bits(x) >> 16) & 1);
    const auto word = where(isnan(x), bits(x) | 0x400000, rounded);
    return expr::bit_cast<BFloat16>(convert<uint16_t>(word >> 16));
  }
};

/// The expression for a Cast of Arg<0> between float and a 16-bit float.
template <class To, class From>
using HalfCast =
    Trace<std::conditional_t<
              kIsHalf<To>,
              std::conditional_t<std::is_same_v<To, Float16>, NarrowToFloat16, NarrowToBFloat16>,
              std::conditional_t<std::is_same_v<From, Float16>, WidenFloat16, WidenBFloat16>>,
          From>;

}  // namespace lanefold::detail
