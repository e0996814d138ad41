// Functions of real numbers. Each covers its whole range, with the special values of its namesake
// in C. Errors are in units of the last place (ULP) of the exact result.
#pragma once

#include "lanefold/detail/expr/exp_log_kin.h"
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

struct Hypot {
  static constexpr Opcode kName = Opcode::kHypot;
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

template <bool kLarger>
struct Extreme {
  static constexpr Opcode kName = kLarger ? Opcode::kMax : Opcode::kMin;
  constexpr auto operator()(auto a, auto b) const {
    if constexpr (kLarger)
      return where(a > b || isnan(a), a, b);
    else
      return where(a < b || isnan(a), a, b);
  }
};

struct Sign {
  static constexpr Opcode kName = Opcode::kSign;
  constexpr auto operator()(auto x) const { return where(x > 0, 1, where(x < 0, -1, x)); }
};

struct Copysign {
  static constexpr Opcode kName = Opcode::kCopysign;
  constexpr auto operator()(auto x, auto y) const { return flip_sign(abs(x), y); }
};

}  // namespace lanefold::detail

namespace lanefold::expr {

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
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto copysign(A a, B b) {
  return detail::call_on_floats<detail::Copysign>(a, b);
}

template <Expression A>
constexpr auto isinf(A a) {
  return detail::on_floats<detail::op::Abs>(a) == detail::kInfinity<TypeOf<A>>;
}

/// Within 1 ULP.
template <Expression A>
constexpr auto exp(A a) {
  return detail::call_on_floats<detail::Exp>(a);
}

/// Within 1 ULP.
template <Expression A>
constexpr auto log(A a) {
  return detail::call_on_floats<detail::Log>(a);
}

/// Within 1.5 ULP. It uses `fma`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto pow(A a, B b) {
  return detail::call_on_floats<detail::Pow>(a, b);
}

/// Within 2 ULP.
template <Expression A>
constexpr auto tanh(A a) {
  return detail::call_on_floats<detail::Tanh>(a);
}

/// Within 1.5 ULP, and at most one value away from the correctly rounded result.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto hypot(A a, B b) {
  return detail::call_on_floats<detail::Hypot>(a, b);
}

// Exact.
template <Expression A>
constexpr auto rint(A a) {
  return detail::call_on_floats<detail::Rint>(a);
}
template <Expression A>
constexpr auto floor(A a) {
  return detail::call_on_floats<detail::Floor>(a);
}
template <Expression A>
constexpr auto ceil(A a) {
  return -floor(-a);
}

/// Python's `a % b`, which has the sign of `b`, correctly rounded.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto floor_mod(A a, B b) {
  return detail::call_on_floats<detail::FloorMod>(a, b);
}

// Within 2 ULP.
template <Expression A>
constexpr auto exp2(A a) {
  return detail::call_on_floats<detail::Exp2>(a);
}
template <Expression A>
constexpr auto expm1(A a) {
  return detail::call_on_floats<detail::Expm1>(a);
}
template <Expression A>
constexpr auto log2(A a) {
  return detail::call_on_floats<detail::Log2>(a);
}
template <Expression A>
constexpr auto log1p(A a) {
  return detail::call_on_floats<detail::Log1p>(a);
}
template <Expression A>
constexpr auto sin(A a) {
  return detail::call_on_floats<detail::Sin>(a);
}
template <Expression A>
constexpr auto cos(A a) {
  return detail::call_on_floats<detail::Cos>(a);
}
template <Expression A>
constexpr auto asin(A a) {
  return detail::call_on_floats<detail::Asin>(a);
}
template <Expression A>
constexpr auto acos(A a) {
  return detail::call_on_floats<detail::Acos>(a);
}
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto atan2(A a, B b) {
  return detail::call_on_floats<detail::Atan2>(a, b);
}
template <Expression A>
constexpr auto atan(A a) {
  return atan2(a, 1);
}

// Within 4 ULP.
template <Expression A>
constexpr auto tan(A a) {
  return detail::call_on_floats<detail::Tan>(a);
}
template <Expression A>
constexpr auto erf(A a) {
  return detail::call_on_floats<detail::Erf>(a);
}

}  // namespace lanefold::expr
