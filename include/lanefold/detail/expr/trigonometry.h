// The formulas behind sin, cos, tan and their inverses. Polynomials are Chebyshev fits.
#pragma once

#include "lanefold/detail/expr/exp_log.h"

namespace lanefold::detail {

// pi / 2 in three parts.
template <class A>
inline constexpr double kHalfPi = kIsSingle<A> ? 0x1.921fb6p0 : 0x1.921fb54442d18p0;
template <class A>
inline constexpr double kHalfPiLow = kIsSingle<A> ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54;
template <class A>
inline constexpr double kHalfPiLowest = kIsSingle<A> ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110;

// Of r + tail, within about pi / 4 of 0.
struct SinNearZero {
  static constexpr auto series(auto z) {
    return polynomial(z, {-0.1666666666, 0.008333331705, -1.983999661e-4, 2.723845463e-6},
                      {-0.166666666666666667, 0.00833333333333333104, -1.98412698412641002e-4,
                       2.75573192186025762e-6, -2.50521059813507513e-8, 1.60584925567298915e-10,
                       -7.58443688417030123e-13});
  }
  constexpr auto operator()(auto r, auto tail) const {
    return r + mul_add(r * (r * r), series(r * r), tail * mul_add(r * r, -0.5, 1));
  }
};

struct CosNearZero {
  static constexpr auto series(auto z) {
    return polynomial(z, {-0.5, 0.04166666443, -0.00138882584, 2.453847488e-5},
                      {-0.5, 0.0416666666666666651, -0.00138888888888870959, 2.48015872983183939e-5,
                       -2.75573170440356698e-7, 2.08760996923149254e-9, -1.13793385852981364e-11});
  }
  constexpr auto operator()(auto r, auto tail) const {
    return 1 + mul_add(r * r, series(r * r), -(r * tail));
  }
};

/// A float whose sign bit is bit number kBit of the whole number in `rounded`.
template <int kBit, class A>
constexpr auto bit_as_sign(A rounded) {
  return expr::bit_cast<TypeOf<A>>(bits(rounded) << (int{8 * sizeof(TypeOf<A>)} - 1 - kBit));
}

template <class A>
constexpr auto is_odd(A rounded) {
  return flip_sign(lift<TypeOf<A>>(1), bit_as_sign<0>(rounded)) < 0;
}

/// Takes whole quarter turns from x, and gives `Finish` (turns, sine, cosine) of the rest. Three
/// parts of pi do for all but huge angles, which go to the C library.
template <class Finish, class Library>
struct OfAngle {
  template <class A>
  static constexpr double kShift = 1.5 * two_to<TypeOf<A>>(kFractionBits<TypeOf<A>>);

  struct OfRest {
    constexpr auto operator()(auto turns, auto r, auto tail) const {
      return call(Finish{}, turns, call(SinNearZero{}, r, tail), call(CosNearZero{}, r, tail));
    }
  };
  struct OfTurns {
    template <class A>
    constexpr auto operator()(A x, auto turns) const {
      const auto back = kShift<A> - turns;
      const auto first = fma(back, kHalfPi<A>, x);
      // Rounding the product first makes `first - r` exact, even where r is tiny.
      const auto r = first + (back * kHalfPiLow<A>);
      return call(OfRest{}, turns, r,
                  mul_add(back, kHalfPiLowest<A>, fma(back, kHalfPiLow<A>, first - r)));
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    return rarely(abs(x) > (kIsSingle<A> ? 2e5 : 1e13), on_floats<Library>(x),
                  call(OfTurns{}, x, mul_add(x, 0.63661977236758134, kShift<A>)));
  }
};

template <int kTurnsAhead>
struct SineOfTurns {
  constexpr auto operator()(auto turns, auto sine, auto cosine) const {
    return flip_sign(where(is_odd(turns + kTurnsAhead), cosine, sine),
                     bit_as_sign<1>(turns + kTurnsAhead));
  }
};

// The odd functions work on the magnitude, which keeps the sign of a zero.
struct Sin : op::Named<Opcode::kSin> {
  constexpr auto operator()(auto x) const {
    return flip_sign(call(OfAngle<SineOfTurns<0>, op::LibrarySin>{}, abs(x)), x);
  }
};

struct Cos : OfAngle<SineOfTurns<1>, op::LibraryCos>, op::Named<Opcode::kCos> {};

struct Tan : op::Named<Opcode::kTan> {
  struct Ratio {
    constexpr auto operator()(auto turns, auto sine, auto cosine) const {
      return where(is_odd(turns), -cosine, sine) / where(is_odd(turns), sine, cosine);
    }
  };
  constexpr auto operator()(auto x) const {
    return flip_sign(call(OfAngle<Ratio, op::LibraryTan>{}, abs(x)), x);
  }
};

/// quarter_turns * pi / 2 + (high + low).
template <class A>
constexpr auto after_turns(A quarter_turns, auto high, auto low) {
  return mul_add(quarter_turns, kHalfPi<A>, high) + mul_add(quarter_turns, kHalfPiLow<A>, low);
}

/// Beyond 1/2, asin a = pi / 2 - 2 asin sqrt((1 - a) / 2). `Finish` gets x, the argument s that is
/// left, and asin(s) - s.
template <class Finish>
struct OfSine {
  static constexpr auto series(auto z) {
    return polynomial(
        z, {0.1666666634, 0.07500094543, 0.04459940153, 0.03110066274, 0.01714923836, 0.0336908472},
        {0.166666666666666678, 0.0749999999999843293, 0.0446428571463554298, 0.0303819441385312473,
         0.0223721729421498879, 0.0173523927208699729, 0.0139712129735529337, 0.0114791774151849026,
         0.0103228143501857987, 0.00545750671864028172, 0.0174008794426942156,
         -0.0148518870712474849, 0.0287578513674217455});
  }
  struct OfSquare {
    constexpr auto operator()(auto x, auto s, auto z) const {
      return call(Finish{}, x, s, (s * z) * series(z));
    }
  };
  constexpr auto operator()(auto x) const {
    const auto far = abs(x) > 0.5;
    const auto z = where(far, (1 - abs(x)) * 0.5, x * x);
    return call(OfSquare{}, x, where(far, sqrt(z), abs(x)), z);
  }
};

struct ArcsineFromRest {
  template <class A>
  constexpr auto operator()(A x, auto s, auto rest) const {
    // Half of pi / 2 comes last, so that the subtraction is exact where the result is smallest.
    constexpr double kHalf = kHalfPi<A> / 2;
    const auto far = kHalf + (mul_add(s, -2, kHalf) + mul_add(rest, -2, kHalfPiLow<A>));
    return flip_sign(where(abs(x) > 0.5, far, s + rest), x);
  }
};
struct Asin : OfSine<ArcsineFromRest>, op::Named<Opcode::kAsin> {};

struct ArccosineFromRest {
  template <class A>
  constexpr auto operator()(A x, auto s, auto rest) const {
    const auto factor = flip_sign(where(abs(x) > 0.5, 2, -1), x);
    return after_turns(where(abs(x) > 0.5, where(x < 0, 2, 0), 1), factor * s, factor * rest);
  }
};
struct Acos : OfSine<ArccosineFromRest>, op::Named<Opcode::kAcos> {};

/// Reflects the point into the first octant, where the tangent t is at most 1.
struct Atan2 : op::Named<Opcode::kAtan2> {
  struct Series {
    constexpr auto operator()(auto z) const {
      return polynomial(
          z,
          {-0.3333333308, 0.1999994932, -0.1428400379, 0.1108826163, -0.08931826777, 0.0703191425,
           -0.04896051403, 0.02630500111, -0.009144629761, 0.001488691939},
          {-0.333333333333333328,  0.199999999999995532,    -0.14285714285648404,
           0.11111111107234799,    -0.0909090896955740314,  0.0769230535467865481,
           -0.066666364357776927,  0.0588207495637129456,   -0.0526126573570945435,
           0.0475208677357665595,  -0.0430811965533047069,  0.0387264021404263105,
           -0.0337501320016197075, 0.0275679422973446367,   -0.0202387069863934692,
           0.0127561729076942556,  -0.00657568334415167023, 0.00262297789190607496,
           -7.5184725269737736e-4, 1.36872485314811195e-4,  -1.18325054175555952e-5});
    }
  };
  struct Reflect {
    template <class A>
    constexpr auto operator()(A y, auto x, auto t, auto tail) const {
      const auto rest = mul_add(t * (t * t), call(Series{}, t * t), tail * mul_add(t * t, -0.5, 1));
      const auto steep = abs(y) > abs(x);
      const auto side = flip_sign(lift<TypeOf<A>>(1), x);
      const auto factor = where(steep, -side, side);
      return flip_sign(after_turns(where(steep, 1, 1 - side), factor * t, factor * rest), y);
    }
  };
  /// 0 / 0 counts as 0, and infinity / infinity as 1.
  struct OfSides {
    template <class A>
    constexpr auto operator()(A y, auto x, auto shorter, auto longer) const {
      const auto t = where(shorter == longer, where(shorter == 0, 0, 1), shorter / longer);
      const auto tail = fma(-t, longer, shorter) / longer;
      return call(Reflect{}, y, x, t, where(isnan(tail), 0, tail));
    }
  };
  constexpr auto operator()(auto y, auto x) const {
    // The division's remainder must not underflow.
    const auto scale = where(abs(x) + abs(y) < 1, 0x1p100, 1);
    const auto steep = abs(y) > abs(x);
    return call(OfSides{}, y, x, where(steep, abs(x), abs(y)) * scale,
                where(steep, abs(y), abs(x)) * scale);
  }
};

}  // namespace lanefold::detail
