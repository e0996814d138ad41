// The formulas behind exp2, expm1, log2, log10, log1p, erf and erfc, which build on those of exp
// and log.
#pragma once

#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/expr/exp_log.h"

namespace lanefold::detail {

/// NaN stays NaN.
constexpr auto clamped(auto x, double low, double high) {
  return where(x < low, low, where(x > high, high, x));
}

struct Exp2 : op::Named<Opcode::kExp2> {
  /// The scale goes on in two halves, which suits subnormals.
  struct InReach {
    template <class A>
    constexpr auto operator()(A x) const {
      constexpr auto kShift = kRounder<TypeOf<A>>;
      const auto whole = x + kShift;
      const auto half = mul_add(x, 0.5, kShift);
      return (call(Exp2OfFraction{}, x - (whole - kShift)) * two_to_rounded(half)) *
             two_to_rounded((whole - half) + kShift);
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    return call(InReach{}, clamped(x, -1.5 * kExpReach<A>, 1.5 * kExpReach<A>));
  }
};

struct QuickExp2 : op::Named<Opcode::kQuickExp2> {
  static constexpr auto near_zero(auto x) {
    return polynomial(x,
                      {1, 0.6931469776, 0.2402224207, 0.05550733787, 0.00967151354, 0.00132647141},
                      {1, 0.693147180559949176, 0.240226506959091015, 0.0555041086644817731,
                       0.00961812910798314104, 0.00133335582258066192, 0.000154035299942636706,
                       1.52526594244506751e-5, 1.32156535790500392e-6, 1.0208323555589697e-7,
                       7.03818307776746259e-9});
  }
  template <class A>
  constexpr auto operator()(A x) const {
    using T = TypeOf<A>;
    // The power of two is 0 at this exponent.
    const auto limited = quick_max(-kExponentBias<T>, x);
    const auto rounded = limited + kRounder<T>;
    return two_to_rounded(rounded) * near_zero(limited - (rounded - kRounder<T>));
  }
};

/// 2^x, with the range and accuracy of Opcode::kQuickExp2. Compiled code may turn a NaN into 0.
template <expr::Expression A>
constexpr auto quick_exp2(A x) {
  return call(QuickExp2{}, x);
}

/// With x = n ln 2 + r, the result is (2^n - 1) + 2^n (e^r - 1). It is summed at half that size,
/// since 2^n may overflow where the result does not.
struct Expm1 : op::Named<Opcode::kExpm1> {
  struct Sum {
    constexpr auto operator()(auto half, auto high, auto low, auto r) const {
      const auto small = mul_add(r * r, ExpNearZero::series(r), low);
      return 2 * mul_add(half, small, mul_add(half, high, half - 0.5));
    }
  };
  struct InReach {
    template <class A>
    constexpr auto operator()(A x) const {
      constexpr auto kShift = kRounder<TypeOf<A>>;
      const auto whole = mul_add(x, kLog2E, kShift);
      const auto high = mul_add(whole - kShift, -kLn2High<A>, x);
      const auto low = (whole - kShift) * -kLn2Low<A>;
      return call(Sum{}, two_to_rounded(whole - 1), high, low, high + low);
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    return where(abs(x) < 0x1p-60, x, call(InReach{}, clamped(x, -40, kIsSingle<A> ? 89 : 710)));
  }
};

struct Log2 : op::Named<Opcode::kLog2> {
  struct Sum {
    template <class A>
    constexpr auto operator()(A e, auto f, auto s) const {
      constexpr double kTailOfLog2E = kIsSingle<A> ? 1.9259629911266175e-8 : 2.0355273740931033e-17;
      return e + fma(f, kLog2E, mul_add(Log::beyond_fraction(f, s), kLog2E, f * kTailOfLog2E));
    }
  };
  constexpr auto operator()(auto x) const { return Log::with_special_values<Sum>(x); }
};

struct Log10 : op::Named<Opcode::kLog10> {
  struct Sum {
    template <class A>
    constexpr auto operator()(A e, auto f, auto s) const {
      constexpr double kOfE = 0.43429448190325183;
      constexpr double kTailOfE = kIsSingle<A> ? -1.0103050052231684e-8 : 1.0983196502167651e-17;
      // log10(2) in two parts, as ln 2 is.
      constexpr double kHigh = kIsSingle<A> ? 0x1.344p-2 : 0x1.34413508p-2;
      constexpr double kLow = kIsSingle<A> ? 4.6050389811952137e-6 : 1.1451100898021839e-10;
      const auto small = mul_add(Log::beyond_fraction(f, s), kOfE, mul_add(f, kTailOfE, e * kLow));
      return mul_add(e, kHigh, fma(f, kOfE, small));
    }
  };
  constexpr auto operator()(auto x) const { return Log::with_special_values<Sum>(x); }
};

/// What rounding takes from 1 + x is put back through the logarithm's slope.
struct Log1p : op::Named<Opcode::kLog1p> {
  template <class A>
  constexpr auto operator()(A x) const {
    const auto sum = 1 + x;
    const auto lost = where(sum > 0 && sum < 0x1p100, rounded_away(1, x, sum) / sum, 0);
    return where(x == 0, x, call(Log{}, sum) + lost);
  }
};

struct Erf : op::Named<Opcode::kErf> {
  /// erf(x) / x - 1, for z = x^2 up to 1.
  struct Near {
    constexpr auto operator()(auto z) const {
      return polynomial(z,
                        {0.1283791658, -0.3761262667, 0.1128359472, -0.02685421201, 0.005189087423,
                         -8.016864287e-4, 7.875875063e-5},
                        {0.128379167095512567, -0.376126389031835404, 0.112837916709450063,
                         -0.0268661706432377704, 0.00522397760711642273, -8.54832597538969208e-4,
                         1.20552949048397079e-4, -1.49247369074196603e-5, 1.64474247033173623e-6,
                         -1.62084838018717054e-7, 1.37200645467776835e-8, -7.7958988270021386e-10});
    }
  };
  /// (1 - erf(x)) e^(x^2), for s = (x - 2) / (x + 2) and x from 1 to 6.
  struct Far {
    constexpr auto operator()(auto s) const {
      return polynomial(s,
                        {0.2553956764, -0.4271858701, 0.2416581671, -0.0789771508, 0.00373360678,
                         0.006973542284, -8.467640506e-4, -8.468608866e-4},
                        {0.255395676310505745, -0.427185847413958486, 0.241658194242465846,
                         -0.078978581015706104, 0.00373289240439783377, 0.00699746173697157874,
                         -8.47143252991950048e-4, -9.81976941103864265e-4, 4.3555586865754816e-5,
                         1.74359474002051576e-4, 2.75271755572272473e-5, -2.7562209161129353e-5,
                         -1.39982837727849769e-5, 1.30585771222780165e-6, 4.01174964732506693e-6,
                         1.27256766184022802e-6, -1.13525714772736264e-6});
    }
  };
  struct OfMagnitude {
    template <class A>
    constexpr auto operator()(A a) const {
      const auto decay = call(ExpInReach{}, -(a * a), lift<TypeOf<A>>(0));
      return where(a < 1, mul_add(a, call(Near{}, a * a), a),
                   1 - (decay * call(Far{}, (a - 2) / (a + 2))));
    }
  };
  constexpr auto operator()(auto x) const {
    return flip_sign(call(OfMagnitude{}, where(abs(x) > 6, 6, abs(x))), x);
  }
};

struct Erfc : op::Named<Opcode::kErfc> {
  /// erfc(x) e^(x^2) (1 + 2x) - 1, for s = (x - 3) / (x + 3) and x from 1/2 until erfc(x) is 0.
  struct Far {
    constexpr auto operator()(auto s) const {
      return polynomial(
          s,
          {0.2530080575, -0.1356210503, -0.04756221526, 0.1296427751, -0.1192752956, 0.06833600755,
           -0.02375526103, 0.002400878096, 0.001822348924, -5.449524877e-4},
          {0.253008058269729651,    -0.135621106124581337,   -0.0475622943534504852,
           0.129645158702782712,    -0.119273663415330263,   0.0683080273431008233,
           -0.0237705149178866556,  0.00252939183213999648,  0.00188869034469992873,
           -7.79832434584051679e-4, -1.05159638394409001e-4, 1.2510034130479657e-4,
           4.94839241922319773e-6,  -2.01043336595760725e-5, -7.26893872860607121e-7,
           3.48139283289368016e-6,  3.44551971895991074e-7,  -6.29471339915568145e-7,
           -1.21444099325077152e-7, 1.11401406553566706e-7,  2.28281667058334514e-8,
           -1.52739688779253166e-8});
    }
  };
  struct Join {
    constexpr auto operator()(auto x, auto leading, auto rest) const {
      const auto far = mul_add(leading, rest, leading);
      const auto near = 1 - mul_add(x, call(Erf::Near{}, x * x), x);
      return where(abs(x) < 0.5, near, where(x < 0, 2 - far, far));
    }
  };
  struct InReach {
    constexpr auto operator()(auto x, auto a) const {
      // The exponential would magnify the rounding of the square by up to 745.
      const auto decay = call(ExpInReach{}, -(a * a), fma(-a, a, a * a));
      return call(Join{}, x, decay / mul_add(a, 2, 1), call(Far{}, (a - 3) / (a + 3)));
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    constexpr double kReach = kIsSingle<A> ? 10.2 : 27.4;
    return call(InReach{}, x, where(abs(x) > kReach, kReach, abs(x)));
  }
};

}  // namespace lanefold::detail
