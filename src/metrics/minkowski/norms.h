// The p-norms, each written once for every dtype, target and schedule.
//
// A norm has:
//   step(sum, d, p, ...)  folds one difference into a sum that starts at 0;
//   merge(a, b)           joins two partial sums;
//   root(sum, 1/p)        if kHasRoot. Such sums can leave the range, and are then redone scaled;
//   weights(g, distance)  what the gradient needs of a pair, computed once for each pair;
//   term(d, weights..., p - 1)  what that pair adds to the gradient of x1.
// Where g is 0 so is the first weight, and then the term. Only WholeNorm also needs d to be finite.
#pragma once

#include "lanefold/detail/expr/binary_log.h"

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

constexpr auto power_of(auto log_word, auto power) {
  const auto exponent = exponent_of(log_word);
  return times_power(lift<TypeOf<decltype(exponent)>>(1), exponent, remainder_of(log_word), power);
}

/// Whether a value is NaN, infinite, or below 2^kAbove times the smallest normal number. The bits
/// are shifted so that one signed comparison tests both ends.
template <int kAbove = 0>
constexpr auto is_extreme(auto magnitude) {
  using T = TypeOf<decltype(magnitude)>;
  using Word = SignedBits<T>;
  constexpr auto kLowest = std::bit_cast<Bits<T>>(kSmallestNormal<T> * two_to<T>(kAbove));
  constexpr Bits<T> kShift = (Bits<T>{1} << ((8 * sizeof(T)) - 1)) - kLowest;
  constexpr auto kHighest = static_cast<Word>(std::bit_cast<Bits<T>>(kLargest<T>) + kShift);
  return expr::bit_cast<Word>(magnitude) + static_cast<Word>(kShift) > kHighest;
}

struct SummedNorm {
  static constexpr bool kHasRoot = true;
  static constexpr auto merge(auto a, auto b) { return a + b; }
  static constexpr auto root(auto sum, auto inverse) {
    return power_of(log_word_of_normal(sum), inverse);
  }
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
  // Multiplying by 1 changes no bit, and moves the addition to the multipliers, which are idle.
  static constexpr auto step(auto sum, auto d, auto /*p*/) { return mul_add(abs(d), 1, sum); }
  static constexpr auto weights_without_root(auto g) { return g; }
  static constexpr auto term(auto d, auto g, auto /*q*/) {
    return where(d == 0, 0, flip_sign(g, d));
  }
};

struct MaxNorm {
  static constexpr bool kHasRoot = false;
  static constexpr size_t kWeights = 2;
  static constexpr auto merge(auto a, auto b) { return on_floats<op::MaxMagnitude>(a, b); }
  static constexpr auto step(auto largest, auto d, auto /*p*/) { return merge(largest, abs(d)); }
  static constexpr auto weights(auto g, auto distance) {
    return outputs(where(distance > 0 || g == 0, g, distance), where(distance > 0, distance, 0));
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
      return power_of(log_word_of_normal(sum), inverse);
  }

  // A pair whose weight cannot be held gets 0 and raises the flag, and GeneralNorm's term serves
  // it.
  static constexpr auto weights(auto g, auto distance) {
    const auto divisor = magnitude_to<kP - 1>(distance);
    const auto weight = g / divisor;
    const auto unusable = is_extreme(divisor) || is_extreme(abs(weight));
    return outputs(where(unusable && (g == 0 || !isnan(distance)), 0, weight),
                   flag(unusable && g != 0 && distance > 0));
  }

  static constexpr auto weights_without_root(auto g) {
    if constexpr (kP == 2) {  // Doubling is exact, however small g is.
      const auto unusable = !(abs(g * kP) <= kLargest<TypeOf<decltype(g)>>);
      return outputs(where(unusable, 0, g * kP), flag(unusable));
    } else {
      const auto unusable = is_extreme(abs(g * kP));
      return outputs(where(unusable, 0, g * kP), flag(unusable && g != 0));
    }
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
    const auto unusable = is_extreme(distance);
    return outputs(where(unusable, where(isnan(distance) && g != 0, distance, 0), g),
                   exponent_of(log_word_of_normal(distance)),
                   remainder_of(log_word_of_normal(distance)),
                   flag(unusable && g != 0 && distance > 0));
  }

  static constexpr auto weights_without_root(auto g) {
    const auto zero = lift<TypeOf<decltype(g)>>(0);
    return outputs(g, zero, zero);
  }

  static constexpr auto term(auto d, auto g, auto exponent, auto remainder, auto q) {
    // d * 0 carries a NaN or infinite difference into the term.
    const auto signed_term =
        times_power(mul_add(d, 0, flip_sign(g, d)), exponent_of(log_word_of(abs(d))) - exponent,
                    remainder_of(log_word_of(abs(d))) - remainder, q);
    return where(d == 0 || g == 0, 0, signed_term);
  }
};

/// The inner-loop power, as `finish(z, fraction, scale)` with 2^z = fraction * scale. It is
/// infinite or NaN above the range or for an infinite magnitude, which the test of the finished sum
/// catches. Below the range it is meaningless.
constexpr auto quick_power(auto magnitude, auto log_word, auto p, auto finish, auto... extra) {
  using Finish = decltype(finish);
  constexpr auto kFormula = [](auto exponent, auto high, auto small, auto... rest) {
    using T = TypeOf<decltype(small)>;
    const auto z = mul_add(high, exponent, small);
    const auto whole = quick_min(z, kExponentBias<T> + 1) + kRounder<T>;
    const auto fraction = mul_add(high, exponent, kRounder<T> - whole) + small;
    return Finish{}(z, call(Exp2OfFraction{}, fraction), two_to_rounded(whole), rest...);
  };
  const auto small = mul_add(operand<2>(p), remainder_of(log_word),
                             mul_add(operand<1>(p), exponent_of(log_word), magnitude * 0));
  return call(kFormula, exponent_of(log_word), operand<0>(p), small, extra...);
}

/// Below 2, zero and subnormal differences need care: a small p makes their terms large.
/// The offset of `p` holds the smallest difference whose term is a normal number.
struct BelowTwoNorm : GeneralNorm {
  static constexpr auto step(auto sum, auto d, auto p) {
    constexpr auto kAdd = [](auto /*z*/, auto fraction, auto scale, auto total, auto negligible) {
      return mul_add(fraction, where(negligible, 0, scale), total);
    };
    return quick_power(abs(d), log_word_of(abs(d)), p, kAdd, sum, abs(d) < operand<3>(p));
  }
};

/// Above 2 their terms underflow to 0 unaided.
struct AboveTwoNorm : GeneralNorm {
  static constexpr auto step(auto sum, auto d, auto p) {
    constexpr auto kAdd = [](auto z, auto fraction, auto scale, auto total) {
      return total + where(z < 1 - kExponentBias<TypeOf<decltype(z)>>, 0, fraction * scale);
    };
    return quick_power(abs(d), log_word_of_normal(abs(d)), p, kAdd, sum);
  }
};

}  // namespace lanefold::detail
