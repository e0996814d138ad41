// The pieces of x^p = 2^(p log2 x). The logarithm stays in two parts, a whole exponent and a small
// remainder, because their rounded sum would lose up to 7 bits of the result (10 in float64).
#pragma once

#include "lanefold/detail/expr/basic.h"

namespace lanefold::detail {

template <class T>
inline constexpr Bits<T> kRootHalfBits =
    std::bit_cast<Bits<T>>(static_cast<T>(0.70710678118654752));

// A "log word" is a magnitude's bits, shifted so that the exponent field steps at sqrt(1/2) rather
// than at 1, and raised so that a subnormal's true exponent fits too.
inline constexpr int kExponentRoom = 64;
template <class T>
inline constexpr Bits<T> kLogWordOffset =
    std::bit_cast<Bits<T>>(two_to<T>(kExponentRoom)) - kRootHalfBits<T>;

/// For a normal a > 0. Zero and subnormals read as about 2^-127 (2^-1023 in float64).
template <class A>
constexpr auto log_word_of_normal(A a) {
  return bits(a) + kLogWordOffset<TypeOf<A>>;
}

/// For any finite a > 0.
template <class A>
constexpr auto log_word_of(A a) {
  using T = TypeOf<A>;
  constexpr int kShift = kFractionBits<T>;
  const auto subnormal =
      expr::bit_cast<T>(bits(a * two_to<T>(kShift)) - (Bits<T>{kShift} << kShift));
  return log_word_of_normal(where(a < kSmallestNormal<T>, subnormal, a));
}

template <class W>
using FloatOfWord = std::conditional_t<sizeof(TypeOf<W>) == 4, float, double>;

/// The magnitude is 2^exponent_of(word) * mantissa_of(word), the mantissa in [sqrt(1/2), sqrt(2)).
/// kRoom is what was added to the exponent field.
template <int kRoom = kExponentRoom, class W>
constexpr auto exponent_of(W word) {
  using T = FloatOfWord<W>;
  // AVX2 cannot convert 64-bit integers, so the field is read as the low digits of a large float.
  constexpr T kLarge = two_to<T>(kFractionBits<T>);
  return expr::bit_cast<T>((word >> kFractionBits<T>) | std::bit_cast<Bits<T>>(kLarge)) -
         (kLarge + kExponentBias<T> + kRoom);
}

template <class W>
constexpr auto mantissa_of(W word) {
  using T = FloatOfWord<W>;
  return expr::bit_cast<T>((word & ((Bits<T>{1} << kFractionBits<T>)-1)) + kRootHalfBits<T>);
}

// The coefficients below are Chebyshev fits, each good to a small fraction of the last place.

/// log2 of the mantissa m, as an odd series in (m - 1) / (m + 1). It is exactly 0 at m = 1.
template <class W>
constexpr auto remainder_of(W word) {
  constexpr auto kSeries = [](auto s, auto z) {
    return s * polynomial(z, {2.88539008, 0.9617988395, 0.5767151118, 0.4317197157},
                          {2.88539008177792681, 0.961796693925989739, 0.577078016345514082,
                           0.412198585842294187, 0.320598534765048142, 0.262334360603295472,
                           0.220912867341801571, 0.213661225027983272});
  };
  using Series = decltype(kSeries);
  constexpr auto kOfRatio = [](auto s) { return call(Series{}, s, s * s); };
  using OfRatio = decltype(kOfRatio);
  return call([](auto m) { return call(OfRatio{}, (m - 1) / (m + 1)); }, mantissa_of(word));
}

/// 2^f for f in [-1/2, 1/2]. It is exactly 1 at f = 0, and positive for larger f.
struct Exp2OfFraction {
  constexpr auto operator()(auto f) const {
    return polynomial(f,
                      {1, 0.6931471881, 0.2402265076, 0.05550356899, 0.009618082371, 0.001339097825,
                       0.0001545326241},
                      {1, 0.693147180559945309, 0.240226506959100985, 0.0555041086648215945,
                       0.00961812910760671513, 0.00133335581464168429, 0.000154035304420270683,
                       1.52527338299912395e-5, 1.32154424107118714e-6, 1.01780623513881033e-7,
                       7.07262135653934939e-9, 4.45497947117606148e-10});
  }
};

/// x + kRounder<T> rounds x to a whole number n, and leaves n's exponent field in the low bits.
template <class T>
inline constexpr T kRounder = (T{1.5} * two_to<T>(kFractionBits<T>)) + kExponentBias<T>;

/// 2^n, given n + kRounder<T>.
template <class A>
constexpr auto two_to_rounded(A rounded) {
  using T = TypeOf<A>;
  return expr::bit_cast<T>(bits(rounded) << kFractionBits<T>);
}

/// The inverse of the largest normal power of two within `largest`.
struct InverseScale : op::Named<Opcode::kInverseScale> {
  constexpr auto operator()(auto largest) const {
    using T = TypeOf<decltype(largest)>;
    constexpr auto kExponent = std::bit_cast<Bits<T>>(kInfinity<T>);
    const auto normal = quick_min(quick_max(largest, kSmallestNormal<T>), 1 / kSmallestNormal<T>);
    return expr::bit_cast<T>((2 * std::bit_cast<Bits<T>>(T{1})) - (bits(normal) & kExponent));
  }
};

/// factor * 2^(large + small), where `large` is exact. The scale may span the whole range of T, so
/// it is applied in three parts, and the result is right wherever it can be held.
struct TimesExp2 {
  constexpr auto operator()(auto factor, auto large, auto small) const {
    using T = TypeOf<decltype(factor)>;
    constexpr int kSpan = kFractionBits<T> + 2 + (2 * kExponentBias<T>);
    constexpr T kShare = T{5} / 16;  // Near a third, and exact in the constant below.
    const auto z = quick_min(large + small, kSpan);
    const auto whole = z + kRounder<T>;
    // A share of whole - 1, so that two of these parts never overflow before the result does.
    const auto part = mul_add(whole, kShare, kRounder<T> - (kShare * (kRounder<T> + 1)));
    const auto rest = two_to_rounded(mul_add(part, -2, whole) + (2 * kRounder<T>));
    const auto fraction = call(Exp2OfFraction{}, (large + (kRounder<T> - whole)) + small);
    const auto scaled = (factor * two_to_rounded(part)) * two_to_rounded(part);
    return where(z < -kSpan, factor * 0, scaled * (fraction * rest));
  }
};

}  // namespace lanefold::detail
