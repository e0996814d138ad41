// Functions of real numbers. Each covers its whole range, with the special values of its namesake
// in C. Errors are in units of the last place (ULP) of the exact result.
#pragma once

#include "lanefold/detail/expr/exp_log_kin.h"
#include "lanefold/detail/expr/hyperbolic.h"
#include "lanefold/detail/expr/rounding.h"
#include "lanefold/detail/expr/trigonometry.h"

namespace lanefold::detail {

template <class Formula, class... A>
constexpr auto call_on_floats([[maybe_unused]] A... a) {
  using T = CommonType<A...>;
  static_assert(kIsFloat<T>, "lanefold: this function needs a floating-point dtype");
  if constexpr (kIsFloat<T>)
    return expr::call(Formula{}, lift<T>(a)...);
  else
    return make_node<op::Refused, T>();
}

struct Hypot : op::Named<Opcode::kHypot> {
  struct OfSquares {
    template <class X>
    constexpr auto operator()(X x, auto y, auto squares) const {
      using T = TypeOf<X>;
      constexpr T kUp = two_to<T>(kIsSingle<X> ? 100 : 600);
      // Above this, the digits that a square lost to underflow are far below the sum's last place.
      constexpr T kSmall = kSmallestNormal<T> * two_to<T>(kFractionBits<T> + 3);
      const auto scale = where(squares < 1, kUp, 1 / kUp);
      const auto scaled = sqrt(((x * scale) * (x * scale)) + ((y * scale) * (y * scale))) *
                          where(squares < 1, 1 / kUp, kUp);
      const auto infinite = abs(x) == kInfinity<T> || abs(y) == kInfinity<T>;
      return rarely(!(squares >= kSmall && squares <= kLargest<T>),
                    where(infinite, kInfinity<T>, scaled), sqrt(squares));
    }
  };
  // With no fused product, the arguments can be exchanged and every target gives the same bits.
  constexpr auto operator()(auto x, auto y) const {
    return call(OfSquares{}, x, y, (x * x) + (y * y));
  }
};

/// With |x| = 2^(3n + k) m and k of -1, 0 or 1, Newton's method finds the root of z = 2^k m.
struct Cbrt : op::Named<Opcode::kCbrt> {
  struct Step {
    constexpr auto operator()(auto y, auto z) const {
      // The excess is nearly exact, so a cube gets its exact root.
      const auto excess = mul_add(fma(y, y, -(y * y)), y, fma(y * y, y, -z));
      return y - (excess / (3 * (y * y)));
    }
  };
  struct Reduced {
    template <class A>
    constexpr auto operator()(A m, auto k) const {
      const auto z = m * two_to_rounded(k + kRounder<TypeOf<A>>);
      // This has 16 bits, and each step doubles them.
      const auto guess =
          polynomial(m, {0.45368851, 0.89673921, -0.52376669, 0.20934605, -0.036000192}) *
          polynomial(k, {1, 0.23311026, 0.026810788});
      if constexpr (kIsSingle<A>)
        return call(Step{}, guess, z);
      else
        return call(Step{}, call(Step{}, guess, z), z);
    }
  };
  struct OfWord {
    template <class W>
    constexpr auto operator()(W word) const {
      constexpr auto kShift = kRounder<FloatOfWord<W>>;
      const auto n = mul_add(exponent_of(word), 1.0 / 3, kShift);
      return call(Reduced{}, mantissa_of(word), mul_add(n - kShift, -3, exponent_of(word))) *
             two_to_rounded(n);
    }
  };
  template <class A>
  constexpr auto operator()(A x) const {
    return where(abs(x) > 0 && abs(x) < kInfinity<TypeOf<A>>,
                 flip_sign(call(OfWord{}, log_word_of(abs(x))), x), x);
  }
};

template <bool kLarger>
struct Extreme : op::Named<kLarger ? Opcode::kMax : Opcode::kMin> {
  constexpr auto operator()(auto a, auto b) const {
    if constexpr (kLarger)
      return where(a > b || isnan(a), a, b);
    else
      return where(a < b || isnan(a), a, b);
  }
};

struct Sign : op::Named<Opcode::kSign> {
  constexpr auto operator()(auto x) const {
    using T = TypeOf<decltype(x)>;
    if constexpr (kIsFloat<T>)
      return where(abs(x) > 0, flip_sign(lift<T>(1), x), x);
    else
      return where(x > 0, 1, where(x < 0, -1, x));
  }
};

struct Copysign : op::Named<Opcode::kCopysign> {
  constexpr auto operator()(auto x, auto y) const { return flip_sign(abs(x), y); }
};

}  // namespace lanefold::detail

namespace lanefold::expr {

// These define a function of one float, or of two, by its formula.
#define LANEFOLD_UNARY(name, Formula)                  \
  template <Expression A>                              \
  constexpr auto name(A a) {                           \
    return detail::call_on_floats<detail::Formula>(a); \
  }
#define LANEFOLD_BINARY(name, Formula)                    \
  template <class A, class B>                             \
    requires detail::Operands<A, B>                       \
  constexpr auto name(A a, B b) {                         \
    return detail::call_on_floats<detail::Formula>(a, b); \
  }

/// NaN if either is NaN. Of two equal values, such as 0 and -0, it gives `b`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto min(A a, B b) {
  if constexpr (detail::kIsFloat<detail::CommonType<A, B>>)
    return detail::call_on_floats<detail::Extreme<false>>(a, b);
  else
    return detail::quick_min(a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto max(A a, B b) {
  if constexpr (detail::kIsFloat<detail::CommonType<A, B>>)
    return detail::call_on_floats<detail::Extreme<true>>(a, b);
  else
    return detail::quick_max(a, b);
}

/// 1 or -1. Zero and NaN stay as they are.
template <Expression A>
constexpr auto sign(A a) {
  return call(detail::Sign{}, a);
}

/// The magnitude of `a` with the sign bit of `b`.
LANEFOLD_BINARY(copysign, Copysign)

template <Expression A>
constexpr auto isinf(A a) {
  return detail::on_floats<detail::op::Abs>(a) == detail::kInfinity<TypeOf<A>>;
}

// Within 1 ULP.
LANEFOLD_UNARY(exp, Exp)
LANEFOLD_UNARY(log, Log)

/// Within 1.5 ULP. It uses `fma`.
LANEFOLD_BINARY(pow, Pow)

/// Within 1.5 ULP, and at most one value away from the correctly rounded result.
LANEFOLD_BINARY(hypot, Hypot)

// Exact.
LANEFOLD_UNARY(rint, Rint)
LANEFOLD_UNARY(floor, Floor)
template <Expression A>
constexpr auto ceil(A a) {
  return -floor(-a);
}

/// Python's `a % b`, which has the sign of `b`, correctly rounded.
LANEFOLD_BINARY(floor_mod, FloorMod)

// Within 2 ULP.
LANEFOLD_UNARY(exp2, Exp2)
LANEFOLD_UNARY(expm1, Expm1)
LANEFOLD_UNARY(log2, Log2)
LANEFOLD_UNARY(log10, Log10)
LANEFOLD_UNARY(log1p, Log1p)
LANEFOLD_UNARY(cbrt, Cbrt)
LANEFOLD_UNARY(sinh, Sinh)
LANEFOLD_UNARY(cosh, Cosh)
LANEFOLD_UNARY(tanh, Tanh)
LANEFOLD_UNARY(asinh, Asinh)
LANEFOLD_UNARY(acosh, Acosh)
LANEFOLD_UNARY(atanh, Atanh)
LANEFOLD_UNARY(sin, Sin)
LANEFOLD_UNARY(cos, Cos)
LANEFOLD_UNARY(asin, Asin)
LANEFOLD_UNARY(acos, Acos)
LANEFOLD_BINARY(atan2, Atan2)
template <Expression A>
constexpr auto atan(A a) {
  return atan2(a, 1);
}

/// log(exp(a) + exp(b)), within 2 ULP. It is the larger operand plus a term up to log(2). Where the
/// two cancel, the ULP are those of that term.
LANEFOLD_BINARY(logaddexp, LogAddExp)

// Within 4 ULP.
LANEFOLD_UNARY(tan, Tan)
LANEFOLD_UNARY(erf, Erf)
LANEFOLD_UNARY(erfc, Erfc)

#undef LANEFOLD_UNARY
#undef LANEFOLD_BINARY

}  // namespace lanefold::expr
