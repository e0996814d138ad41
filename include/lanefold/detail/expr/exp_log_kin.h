// The formulas behind exp2, expm1, log2, log1p and erf, which build on those of exp and log.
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
      const auto half_square = 0.5 * f * f;
      const auto small = (s * mul_add(s * s, Log::series(s * s), half_square)) - half_square;
      return e + fma(f, kLog2E, mul_add(small, kLog2E, f * kTailOfLog2E));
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

}  // namespace lanefold::detail
