// The p-norms, each written once for every dtype, target and schedule.
//
// A norm has:
//   step(sum, d, p)       folds one difference into a sum that starts at 0;
//   merge(a, b)           joins two partial sums;
//   root(sum, 1/p)        if kHasRoot. Such sums can leave the range, and are then redone scaled;
//   weights(g, distance)  what the gradient needs of a pair, computed once for each pair;
//   term(d, weights..., p - 1)  what that pair adds to the gradient of x1.
#pragma once

#include "lanefold/expr/binary_log.h"

namespace lanefold::detail {

/// A run-time power x^value * 2^offset, as (high, low, value, offset). `high + low` is the value,
/// and `high` has so few digits that its product with a float's exponent is exact.
template <class T>
using Power = Several<T, 4>;
inline constexpr size_t kPowerParams = 4;

/// factor * x^value * 2^offset, for x = 2^exponent * 2^remainder.
constexpr auto times_power(auto factor, auto exponent, auto remainder, auto power) {
  constexpr auto kFormula = [](auto g, auto e, auto r, auto high, auto low, auto value,
                               auto offset) {
    return call(TimesExp2{}, g, high * e, mul_add(low, e, mul_add(value, r, offset)));
  };
  return call(kFormula, factor, exponent, remainder, operand<0>(power), operand<1>(power),
              operand<2>(power), operand<3>(power));
}

/// For a normal x > 0.
constexpr auto power_of(auto x, auto power) {
  return times_power(lift<TypeOf<decltype(x)>>(1), exponent_of(x), log2_of_mantissa(mantissa_of(x)),
                     power);
}

/// For any finite x > 0.
constexpr auto power_of_any(auto x, auto power) {
  return times_power(lift<TypeOf<decltype(x)>>(1), exponent_of_any(x),
                     log2_of_mantissa(mantissa_of(made_normal(x))), power);
}

constexpr auto is_normal(auto magnitude) {
  using T = TypeOf<decltype(magnitude)>;
  return magnitude >= kSmallestNormal<T> && magnitude <= kLargest<T>;
}

struct SummedNorm {
  static constexpr bool kHasRoot = true;
  static constexpr auto merge(auto a, auto b) { return a + b; }
  static constexpr auto root(auto sum, auto inverse) { return power_of(sum, inverse); }
};

struct L0Norm : SummedNorm {
  static constexpr bool kHasRoot = false;
  // Where d is neither positive nor negative, its magnitude is the 0 or the NaN to add.
  static constexpr auto step(auto sum, auto d, auto /*p*/) {
    return sum + where(abs(d) > 0, 1, abs(d));
  }
};

struct L1Norm : SummedNorm {
  static constexpr bool kHasRoot = false;
  static constexpr size_t kWeights = 1;
  static constexpr auto step(auto sum, auto d, auto /*p*/) { return sum + abs(d); }
  static constexpr auto weights_without_root(auto g) { return g; }
  static constexpr auto term(auto d, auto g, auto /*q*/) {
    return where(d == 0, 0, flip_sign(g, d));
  }
};

struct MaxNorm {
  static constexpr bool kHasRoot = false;
  static constexpr size_t kWeights = 2;
  // As integers, magnitudes keep their order and NaN is the largest, so no target drops it.
  static constexpr auto merge(auto a, auto b) {
    using T = TypeOf<decltype(a)>;
    return expr::bit_cast<T>(
        quick_max(expr::bit_cast<SignedBits<T>>(a), expr::bit_cast<SignedBits<T>>(b)));
  }
  static constexpr auto step(auto largest, auto d, auto /*p*/) { return merge(largest, abs(d)); }
  static constexpr auto weights(auto g, auto distance) {
    return outputs(where(distance > 0, g, distance), distance);
  }
  static constexpr auto term(auto d, auto g, auto distance, auto /*q*/) {
    return where(abs(d) < distance, 0, flip_sign(g, d));
  }
};

/// Whole p from 2 up, by multiplication.
template <int kP>
struct WholeNorm : SummedNorm {
  static constexpr size_t kWeights = 1;

  template <int kN>
  static constexpr auto magnitude_to(auto d) {
    if constexpr (kN == 1)
      return abs(d);
    else if constexpr (kN == 2)
      return d * d;
    else
      return magnitude_to<2>(d) * magnitude_to<kN - 2>(d);
  }

  static constexpr auto step(auto sum, auto d, auto /*p*/) {
    if constexpr (kP == 2)
      return mul_add(d, d, sum);
    else
      return mul_add(d * d, magnitude_to<kP - 2>(d), sum);
  }

  static constexpr auto root(auto sum, [[maybe_unused]] auto inverse) {
    if constexpr (kP == 2)
      return sqrt(sum);
    else if constexpr (kP == 4)
      return sqrt(sqrt(sum));
    else
      return power_of(sum, inverse);
  }

  // A pair whose weight cannot be held gets 0 and raises the flag, and GeneralNorm's term serves
  // it.
  static constexpr auto weights(auto g, auto distance) {
    const auto divisor = magnitude_to<kP - 1>(distance);
    const auto weight = g / divisor;
    const auto usable = is_normal(divisor) && is_normal(abs(weight));
    return outputs(where(usable || isnan(distance), weight, 0),
                   flag(!(usable || g == 0) && distance > 0));
  }

  static constexpr auto weights_without_root(auto g) {
    const auto usable = abs(g * kP) <= kLargest<TypeOf<decltype(g)>>;
    return outputs(where(usable, g * kP, 0), flag(!usable));
  }

  // One factor at a time, so that each product lies between the weight and the term.
  template <int kFactors = kP - 2>
  static constexpr auto weighted(auto weight, [[maybe_unused]] auto d) {
    if constexpr (kFactors == 0)
      return weight;
    else
      return weighted<kFactors - 1>(weight, d) * abs(d);
  }
  static constexpr auto term(auto d, auto weight, auto /*q*/) { return weighted(weight, d) * d; }
};

/// The gradient for any finite p > 0. It works on logarithms, so no ratio can leave the range.
struct GeneralNorm : SummedNorm {
  static constexpr size_t kWeights = 3;

  // (g, and the two parts of log2 distance). A subnormal or infinite distance has lost its digits.
  static constexpr auto weights(auto g, auto distance) {
    const auto usable = is_normal(distance);
    return outputs(where(usable, g, where(isnan(distance), distance, 0)), exponent_of(distance),
                   log2_of_mantissa(mantissa_of(distance)),
                   flag(!(usable || g == 0) && distance > 0));
  }

  static constexpr auto weights_without_root(auto g) {
    const auto zero = lift<TypeOf<decltype(g)>>(0);
    return outputs(g, zero, zero);
  }

  static constexpr auto term(auto d, auto g, auto exponent, auto remainder, auto q) {
    // d * 0 carries a NaN or infinite difference into the term.
    const auto signed_term =
        times_power(mul_add(d, 0, flip_sign(g, d)), exponent_of_any(abs(d)) - exponent,
                    log2_of_mantissa(mantissa_of(made_normal(abs(d)))) - remainder, q);
    return where(d == 0 || g == 0, 0, signed_term);
  }
};

/// The inner-loop power. It gives 0 below the normal range, and infinity or NaN above it or for an
/// infinite `magnitude`: the test of the finished sum catches all three.
struct QuickPower {
  constexpr auto operator()(auto magnitude, auto e, auto remainder, auto high, auto low,
                            auto p) const {
    constexpr auto kScaled = [](auto exponent, auto factor, auto small) {
      using T = TypeOf<decltype(small)>;
      const auto z = mul_add(factor, exponent, small);
      const auto whole = quick_min(z, kExponentBias<T> + 1) + kRounder<T>;
      const auto fraction = mul_add(factor, exponent, kRounder<T> - whole) + small;
      return where(z < 1 - kExponentBias<T>, 0,
                   call(Exp2OfFraction{}, fraction) * two_to_rounded(whole));
    };
    return call(kScaled, e, high, mul_add(p, remainder, mul_add(low, e, magnitude * 0)));
  }
};

/// Below 2, zero and subnormal differences need care: a small p makes their terms large.
struct BelowTwoNorm : GeneralNorm {
  static constexpr auto step(auto sum, auto d, auto p) {
    const auto power = call(QuickPower{}, abs(d), exponent_of_any(abs(d)),
                            log2_of_mantissa(mantissa_of(made_normal(abs(d)))), operand<0>(p),
                            operand<1>(p), operand<2>(p));
    return sum + where(d == 0, 0, power);
  }
};

/// Above 2 they read as the smallest exponent, and their terms underflow to 0 as they should.
struct AboveTwoNorm : GeneralNorm {
  static constexpr auto step(auto sum, auto d, auto p) {
    return sum + call(QuickPower{}, abs(d), exponent_of(abs(d)),
                      log2_of_mantissa(mantissa_of(abs(d))), operand<0>(p), operand<1>(p),
                      operand<2>(p));
  }
};

}  // namespace lanefold::detail
