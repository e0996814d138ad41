// The formulas behind exp, log, pow and tanh. Polynomials are Chebyshev fits. Each stage is a
// `call` of its own, so that a value which is used many times is computed once.
#pragma once

#include "lanefold/detail/expr/binary_log.h"

namespace lanefold::detail {

inline constexpr double kLog2E = 1.4426950408889634;

// ln 2 in two parts. The first has so few digits that its product with any exponent is exact.
template <class A>
inline constexpr double kLn2High = kIsSingle<A> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class A>
inline constexpr double kLn2Low = kIsSingle<A> ? 1.4286068203094173e-6 : 1.9082149292705877e-10;

/// Beyond this magnitude, e^x is 0 or infinite.
template <class A>
inline constexpr double kExpReach = kIsSingle<A> ? 110 : 760;

/// e^(high + low), for a high part within ln(2) / 2 of 0 and a small low part.
struct ExpNearZero {
  static constexpr auto series(auto r) {
    return polynomial(r,
                      {0.5000000014, 0.1666666668, 0.04166646339, 0.008333310755, 0.001393382049,
                       0.0001989118016},
                      {0.5, 0.166666666666666711, 0.0416666666666666698, 0.00833333333332602495,
                       0.00138888888888836696, 0.000198412698752050768, 2.48015873258222821e-5,
                       2.7557254913486702e-6, 2.75572732955397243e-7, 2.51054191920163364e-8,
                       2.09148313513804106e-9});
  }
  constexpr auto operator()(auto high, auto low, auto sum) const {
    return 1 + (high + mul_add(sum * sum, series(sum), low));
  }
};

/// e^(x + tail), for |x| <= kExpReach. The scale goes on in two halves, which suits subnormals.
struct ExpInReach {
  struct Scaled {
    template <class A>
    constexpr auto operator()(A x, auto tail, auto whole, auto half) const {
      constexpr auto kShift = kRounder<TypeOf<A>>;
      const auto high = mul_add(whole - kShift, -kLn2High<A>, x);
      const auto low = mul_add(whole - kShift, -kLn2Low<A>, tail);
      return (call(ExpNearZero{}, high, low, high + low) * two_to_rounded(half)) *
             two_to_rounded((whole - half) + kShift);
    }
  };
  template <class A>
  constexpr auto operator()(A x, auto tail) const {
    constexpr auto kShift = kRounder<TypeOf<A>>;
    return call(Scaled{}, x, tail, mul_add(x, kLog2E, kShift), mul_add(x, kLog2E / 2, kShift));
  }
};

struct ExpWithTail {
  template <class A>
  constexpr auto operator()(A x, auto tail) const {
    const auto beyond = abs(x) > kExpReach<A>;
    return call(ExpInReach{}, where(beyond, flip_sign(lift<TypeOf<A>>(kExpReach<A>), x), x),
                where(beyond, 0, tail));
  }
};

struct Exp : op::Named<Opcode::kExp> {
  template <class A>
  constexpr auto operator()(A x) const {
    return call(ExpWithTail{}, x, lift<TypeOf<A>>(0));
  }
};

/// With m = 1 + f and s = f / (2 + f), ln m = 2 atanh s = f - f^2/2 + s (f^2/2 + s^2 series(s^2)).
struct Log : op::Named<Opcode::kLog> {
  static constexpr auto series(auto z) {
    return polynomial(
        z, {0.6666666655, 0.4000012221, 0.2855077863, 0.2333161447},
        {0.666666666666666971, 0.399999999998988905, 0.285714286262538376, 0.222222110893794962,
         0.181828924325368714, 0.153316117220550035, 0.146178071534173703});
  }
  /// ln m - f.
  static constexpr auto beyond_fraction(auto f, auto s) {
    const auto half_square = 0.5 * f * f;
    return (s * mul_add(s * s, series(s * s), half_square)) - half_square;
  }
  struct Sum {
    template <class A>
    constexpr auto operator()(A e, auto f, auto s) const {
      const auto half_square = 0.5 * f * f;
      const auto small = mul_add(s, mul_add(s * s, series(s * s), half_square), e * kLn2Low<A>);
      return mul_add(e, kLn2High<A>, f - (half_square - small));
    }
  };
  template <class Finish>
  struct OfWord {
    constexpr auto operator()(auto word) const {
      const auto m = mantissa_of(word);
      return call(Finish{}, exponent_of(word), m - 1, (m - 1) / (m + 1));
    }
  };
  template <class Finish, class A>
  static constexpr auto with_special_values(A x) {
    using T = TypeOf<A>;
    return where(x > 0 && x < kInfinity<T>, call(OfWord<Finish>{}, log_word_of(x)),
                 where(x == 0, -kInfinity<T>, where(x < 0, kNan<T>, x)));
  }
  constexpr auto operator()(auto x) const { return with_special_values<Sum>(x); }
};

/// x^y = e^(y ln x), for a finite x > 0. The product multiplies the logarithm's error by up to 745,
/// so ln x = e ln 2 + 2s + s^3 (2/3 + s^2 series(s^2)) is carried as a value and a tail.
struct PositivePower {
  static constexpr auto series(auto z) {
    return polynomial(
        z, {0.399999999, 0.2857153211, 0.2220472991, 0.1912132996},
        {0.4, 0.285714285714293713, 0.222222222216527653, 0.181818183360998462,
         0.153845948870071794, 0.133348087988123389, 0.117061264645633925, 0.117243270608467892});
  }
  struct Raise {
    constexpr auto operator()(auto y, auto log, auto tail) const {
      return call(ExpWithTail{}, y * log, mul_add(y, tail, fma(y, log, -(y * log))));
    }
  };
  struct AddExponent {
    template <class A>
    constexpr auto operator()(A y, auto e, auto log, auto tail) const {
      const auto whole = e * kLn2High<A>;
      return call(Raise{}, y, whole + log,
                  mul_add(e, kLn2Low<A>, ((whole - (whole + log)) + log) + tail));
    }
  };
  struct AddTerms {
    template <class A>
    constexpr auto operator()(A y, auto e, auto s, auto s_tail, auto z, auto rest) const {
      constexpr double kTwoThirds = 2.0 / 3;
      constexpr double kItsTail = kIsSingle<A> ? -1.9868214925130207e-8 : 3.700743415417188e-17;
      const auto cube = s * z;
      const auto cube_tail = mul_add(s, fma(s, s, -z), mul_add(3 * z, s_tail, fma(s, z, -cube)));
      const auto factor = fma(z, rest, kTwoThirds);
      const auto factor_tail = fma(z, rest, kTwoThirds - factor) + kItsTail;
      const auto term = cube * factor;
      const auto term_tail =
          mul_add(cube, factor_tail, mul_add(cube_tail, factor, fma(cube, factor, -term)));
      // s^5 moves with the tail of s too.
      const auto moved = mul_add(z * z, s_tail, s_tail) * 2;
      const auto log = (s + s) + term;
      return call(AddExponent{}, y, e, log, (((s + s) - log) + term) + (term_tail + moved));
    }
  };
  struct OfRatio {
    constexpr auto operator()(auto y, auto e, auto m, auto s) const {
      const auto lost = m - ((m + 1) - 1);
      const auto s_tail = (fma(-s, m + 1, m - 1) - (s * lost)) / (m + 1);
      return call(AddTerms{}, y, e, s, s_tail, s * s, series(s * s));
    }
  };
  constexpr auto operator()(auto word, auto y) const {
    const auto m = mantissa_of(word);
    return call(OfRatio{}, y, exponent_of(word), m, (m - 1) / (m + 1));
  }
};

template <class A>
constexpr auto is_whole(A magnitude) {
  constexpr auto kLarge = two_to<TypeOf<A>>(kFractionBits<TypeOf<A>>);
  return magnitude >= kLarge || (magnitude + kLarge) - kLarge == magnitude;
}

struct Pow : op::Named<Opcode::kPow> {
  /// The special values of C's pow.
  template <class X, class Y, class P>
  static constexpr auto special(X x, Y y, P power) {
    using T = TypeOf<X>;
    const auto extreme = abs(x) == 0 || abs(x) == kInfinity<T> || abs(y) == kInfinity<T>;
    const auto grows = (abs(x) > 1 && y > 0) || (abs(x) < 1 && y < 0);
    const auto magnitude =
        where(abs(x) == 1, 1, where(extreme, where(grows, kInfinity<T>, 0), power));
    const auto odd = is_whole(abs(y)) && !is_whole(abs(y) * 0.5);
    const auto undefined =
        isnan(x) || isnan(y) || (x < 0 && x > -kInfinity<T> && !is_whole(abs(y)));
    return where(y == 0 || x == 1, 1,
                 where(undefined, kNan<T>, flip_sign(magnitude, where(odd, x, 0))));
  }
  struct Settle {
    template <class X>
    constexpr auto operator()(X x, auto y, auto power) const {
      using T = TypeOf<X>;
      return rarely(!(x > 0 && x < kInfinity<T> && abs(y) < kInfinity<T>), special(x, y, power),
                    power);
    }
  };
  constexpr auto operator()(auto x, auto y) const {
    return call(Settle{}, x, y, call(PositivePower{}, log_word_of(abs(x)), y));
  }
};

struct Tanh : op::Named<Opcode::kTanh> {
  static constexpr auto series(auto z) {
    return polynomial(z,
                      {-0.3333332894, 0.1333276974, -0.05385090958, 0.020997179, -0.006096714166},
                      {-0.333333333333333329, 0.133333333333330416, -0.0539682539678969917,
                       0.0218694885190083058, -0.00886323510324087792, 0.00359212175115496227,
                       -0.00145577541204780551, 0.000589660657775704328, -0.000237590649605556177,
                       9.25711612955676493e-5, -3.12011014257973659e-5, 6.48516348279309797e-6});
  }
  constexpr auto operator()(auto x) const {
    const auto near = mul_add(abs(x) * (x * x), series(x * x), abs(x));
    const auto far = 1 - (2 / (call(Exp{}, 2 * abs(x)) + 1));
    return flip_sign(where(abs(x) < 0.625, near, far), x);
  }
};

}  // namespace lanefold::detail
