// Functions of real numbers. Each covers its whole range, with the special values of its namesake
// in C. Errors are in units of the last place (ULP) of the exact result.
#pragma once

#include "lanefold/expr/exp_log.h"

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
  constexpr auto operator()(auto a, auto b) const {
    if constexpr (kLarger)
      return where(a > b || isnan(a), a, b);
    else
      return where(a < b || isnan(a), a, b);
  }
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
  return call([](auto x) { return where(x > 0, 1, where(x < 0, -1, x)); }, a);
}

/// The magnitude of `a` with the sign bit of `b`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto copysign(A a, B b) {
  constexpr auto kFormula = [](auto x, auto y) { return detail::flip_sign(abs(x), y); };
  return detail::call_on_floats<decltype(kFormula)>(a, b);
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

}  // namespace lanefold::expr
