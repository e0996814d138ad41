// The formulas behind sinh, cosh, the inverse hyperbolic functions and logaddexp.
#pragma once

#include "lanefold/detail/expr/exp_log_kin.h"

namespace lanefold::detail {

/// e^a / 2, which is in range for some a where e^a is not.
struct HalfExp {
  template <class A>
  constexpr auto operator()(A a) const {
    const auto less = a - kLn2High<A>;
    return call(ExpWithTail{}, less, rounded_away(a, -kLn2High<A>, less) - kLn2Low<A>);
  }
};

struct Sinh : op::Named<Opcode::kSinh> {
  /// (sinh(x) / x - 1) / z, for z = x^2 up to 1.
  static constexpr auto series(auto z) {
    return polynomial(z, {0.1666666665, 0.008333339676, 1.983810197e-4, 2.806280258e-6},
                      {0.166666666666666667, 0.00833333333333329936, 1.98412698413241979e-4,
                       2.7557319191381817e-6, 2.50521176959078236e-8, 1.60576796238016377e-10,
                       7.74617859301882749e-13});
  }
  struct OfMagnitude {
    constexpr auto operator()(auto a, auto half) const {
      return where(a < 1, mul_add(a * (a * a), series(a * a), a), half - (0.25 / half));
    }
  };
  constexpr auto operator()(auto x) const {
    return flip_sign(call(OfMagnitude{}, abs(x), call(HalfExp{}, abs(x))), x);
  }
};

struct Cosh : op::Named<Opcode::kCosh> {
  struct OfHalf {
    constexpr auto operator()(auto half) const { return half + (0.25 / half); }
  };
  constexpr auto operator()(auto x) const { return call(OfHalf{}, call(HalfExp{}, abs(x))); }
};

/// offset + ln(1 + t + tail), for t >= 0 and a tail near its last place. Unlike in Log1p, the large
/// parts are added exactly, so only the result is rounded.
struct OffsetLog1p {
  struct Sum {
    constexpr auto operator()(auto offset, auto large, auto small) const {
      return (offset + large) + (rounded_away(offset, large, offset + large) + small);
    }
  };
  struct OfParts {
    template <class A>
    constexpr auto operator()(A offset, auto e, auto f, auto tail) const {
      const auto whole = e * kLn2High<A>;
      const auto lost = ((whole - (whole + f)) + f) + mul_add(e, kLn2Low<A>, tail);
      return call(Sum{}, offset, whole + f, Log::beyond_fraction(f, f / (2 + f)) + lost);
    }
  };
  struct OfWord {
    constexpr auto operator()(auto offset, auto t, auto tail, auto word) const {
      // Here t itself is the fraction, with all its digits.
      const auto is_small = exponent_of(word) == 0;
      return call(OfParts{}, offset, exponent_of(word), where(is_small, t, mantissa_of(word) - 1),
                  (tail + where(is_small, 0, rounded_away(1, t, 1 + t))) / (1 + t));
    }
  };
  template <class A>
  constexpr auto operator()(A offset, auto t, auto tail) const {
    return where(abs(offset + t) < kInfinity<TypeOf<A>>,
                 call(OfWord{}, offset, t, tail, log_word_of_normal(1 + t)), offset + t);
  }
};

/// ln(1 + a + b + tail), for a and b >= 0. Far out, where b may have overflowed, it is taken to be
/// a.
struct LogOnHyperbola {
  template <class A>
  constexpr auto operator()(A a, auto b, auto tail) const {
    const auto is_far = a > 0x1p60;
    return call(OffsetLog1p{}, where(is_far, kLn2High<A> + kLn2Low<A>, 0), where(is_far, a, a + b),
                where(is_far, 0, rounded_away(a, b, a + b) + tail));
  }
};

/// asinh(a) = ln(1 + a + a^2 / (1 + sqrt(a^2 + 1))).
struct Asinh : op::Named<Opcode::kAsinh> {
  template <class A>
  constexpr auto operator()(A x) const {
    const auto rest = (x * x) / (1 + sqrt(mul_add(x, x, 1)));
    return flip_sign(call(LogOnHyperbola{}, abs(x), rest, lift<TypeOf<A>>(0)), x);
  }
};

/// acosh(1 + t) = ln(1 + t + sqrt(t^2 + 2t)).
struct Acosh : op::Named<Opcode::kAcosh> {
  struct OfRoot {
    constexpr auto operator()(auto t, auto root) const {
      // Near 1 the root is nearly the result, so its rounding counts in full.
      const auto tail = fma(t, t, fma(-root, root, 2 * t)) / (2 * root);
      return call(LogOnHyperbola{}, t, root, where(t == 0, 0, tail));
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    const auto t = x - 1;
    return where(x < 1, kNan<TypeOf<A>>, call(OfRoot{}, t, sqrt(mul_add(t, t, 2 * t))));
  }
};

/// 2 atanh(a) = ln(1 + 2a + 2a^2 / (1 - a)).
struct Atanh : op::Named<Opcode::kAtanh> {
  struct OfTerms {
    template <class A>
    constexpr auto operator()(A a, auto b) const {
      return 0.5 * call(OffsetLog1p{}, lift<TypeOf<A>>(0), a + b, rounded_away(a, b, a + b));
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    const auto magnitude = call(OfTerms{}, 2 * abs(x), (2 * (x * x)) / (1 - abs(x)));
    return where(abs(x) > 1, kNan<TypeOf<A>>, flip_sign(magnitude, x));
  }
};

/// high + ln(1 + e^(low - high)). The exponential would magnify the rounding of that difference.
struct LogAddExp : op::Named<Opcode::kLogAddExp> {
  struct InOrder {
    template <class A>
    constexpr auto operator()(A high, auto low) const {
      // Equal infinities have no difference.
      const auto gap = where(low == high, 0, low - high);
      const auto tail = where(low == high, 0, rounded_away(low, -high, gap));
      return call(OffsetLog1p{}, high, call(ExpWithTail{}, gap, tail), lift<TypeOf<A>>(0));
    }
  };
  constexpr auto operator()(auto a, auto b) const {
    return call(InOrder{}, where(a < b, b, a), where(a < b, a, b));
  }
};

}  // namespace lanefold::detail
