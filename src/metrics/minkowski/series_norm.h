// The p-norm for most fractional p. norms.h says what a norm has.
#pragma once

#include "metrics/minkowski/norms.h"

namespace lanefold::detail {

/// The coefficients of 1 + t (c0 + c1 t + ...), which the planner fits to a power of 1 + t on
/// [0, 1].
template <class T>
inline constexpr size_t kSeriesParams = sizeof(T) == 4 ? 6 : 15;
template <class T>
using Series = Several<T, kSeriesParams<T>>;

/// For 1 < p < 6, where so short a series is good to a few last places. The power of (1 + t) 2^e
/// then takes no logarithm, and its two factors do not wait for each other.
struct SeriesNorm : GeneralNorm {
  template <class T, size_t kFirst = 0>
  static constexpr auto sum_of(auto series, [[maybe_unused]] auto t) {
    if constexpr (kFirst + 1 == kSeriesParams<T>)
      return operand<kFirst>(series);
    else
      return mul_add(sum_of<T, kFirst + 1>(series, t), t, operand<kFirst>(series));
  }

  /// `finish(fraction, scale)`, for |d|^p 2^n = fraction * scale, given n + kRounder as `rounder`.
  /// The scale is 0 below the range. Without a lift it is infinite above the range, which with one
  /// it must not reach. d is 2^kLift times its true value.
  template <int kLift>
  static constexpr auto power(auto d, auto p, auto series, auto rounder, auto finish) {
    using T = TypeOf<decltype(d)>;
    constexpr Bits<T> kFraction = (Bits<T>{1} << kFractionBits<T>)-1;
    const auto t = expr::bit_cast<T>((bits(d) & kFraction) | std::bit_cast<Bits<T>>(T{1})) - 1;
    const auto e = exponent_of<kLift>(bits(abs(d)));
    const auto rounded =
        quick_max(mul_add(operand<2>(p), e, rounder), kRounder<T> - kExponentBias<T>);
    const auto whole = [&] {
      if constexpr (kLift == 0)
        return quick_min(rounded, kRounder<T> + kExponentBias<T> + 1);
      else
        return rounded;
    }();
    const auto rest = mul_add(operand<1>(p), e, mul_add(operand<0>(p), e, rounder - whole));
    constexpr auto kExp2 = [](auto f) {
      if constexpr (kIsSingle<decltype(f)>) {
        return polynomial(
            f, {1, 0.6931469776, 0.2402224208, 0.05550733745, 0.009671512812, 0.001326472721});
      } else {
        return Exp2OfFraction{}(f);
      }
    };
    return finish(mul_add(sum_of<T>(series, t), t, 1) * call(kExp2, rest), two_to_rounded(whole));
  }

  /// A NaN's term is infinite, like those above the range, and so gets its sum flagged.
  static constexpr auto step(auto sum, auto d, auto p, auto series) {
    return power<0>(d, p, series, kRounder<TypeOf<decltype(d)>>,
                    [sum](auto fraction, auto scale) { return mul_add(fraction, scale, sum); });
  }

  // The gradient, which is only for a call with the root. Differences are lifted by 2^kRoom, which
  // makes subnormal ones normal, and so are scales, which lets subnormal terms come out.
  static constexpr size_t kWeights = 2;
  template <class T>
  static constexpr int kRoom = kFractionBits<T> + 9;

  /// g / distance^q as a factor and a `rounder`. A pair that leaves no room gets a factor and a
  /// scale of 0 and raises the flag, and GeneralNorm's term serves it.
  static constexpr auto weights(auto g, auto distance, auto q) {
    using T = TypeOf<decltype(g)>;
    constexpr T kMost = two_to<T>(kExponentBias<T> - kRoom<T> - 2);
    const auto e = exponent_of(log_word_of_normal(distance));
    const auto small =
        mul_add(operand<1>(q), e, operand<2>(q) * remainder_of(log_word_of_normal(distance)));
    const auto whole = (mul_add(operand<0>(q), e, small) + kRounder<T>)-kRounder<T>;
    const auto factor = flip_sign(mantissa_of(log_word_of_normal(abs(g))), g) *
                        call(Exp2OfFraction{}, mul_add(-operand<0>(q), e, whole) - small) *
                        (1 / two_to<T>(kRoom<T>));
    const auto rounder = exponent_of(log_word_of_normal(abs(g))) - whole + (kRounder<T> + kRoom<T>);
    const auto is_usable = [](auto x) { return x >= kSmallestNormal<T> && x <= kMost; };
    const auto usable = is_usable(abs(g)) && is_usable(distance);
    return outputs(where(usable, factor, where(isnan(distance) && g != 0, distance, 0)),
                   where(usable, rounder, kRounder<T> - (8 * kExponentBias<T>)),
                   flag(!usable && g != 0 && distance > 0));
  }

  /// Its series is that of q.
  static constexpr auto term(auto d, auto factor, auto rounder, auto q, auto series) {
    using T = TypeOf<decltype(d)>;
    return power<kRoom<T>>(d * two_to<T>(kRoom<T>), q, series, rounder,
                           [=](auto fraction, auto scale) {
                             return where(d == 0, 0, (flip_sign(factor, d) * fraction) * scale);
                           });
  }
};

}  // namespace lanefold::detail
