// Complex numbers in formulas, as pairs of real expressions.
#pragma once

#include "lanefold/detail/expr/math.h"

namespace lanefold::detail {

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex32>;
template <class T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

template <class A>
concept Complex = kIsExpression<A> && kIsComplex<TypeOf<A>>;

}  // namespace lanefold::detail

namespace lanefold::expr {

template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto complex(A real_part, B imaginary_part) {
  using T = detail::CommonType<A, B>;
  static_assert(detail::kIsFloat<T> || std::is_same_v<T, Float16>,
                "lanefold: the parts of a complex number are float16, float32 or float64");
  using Whole = std::conditional_t<std::is_same_v<T, Float16>, Complex32, std::complex<T>>;
  return detail::make_node<detail::op::Group, Whole>(detail::lift<T>(real_part),
                                                     detail::lift<T>(imaginary_part));
}

// A real number is its own real part, so one formula can serve both kinds of dtype.
template <Expression A>
constexpr auto real(A a) {
  if constexpr (detail::Complex<A>)
    return detail::operand<0>(a);
  else
    return a;
}
template <Expression A>
constexpr auto imag([[maybe_unused]] A a) {
  if constexpr (detail::Complex<A>)
    return detail::operand<1>(a);
  else
    return constant<TypeOf<A>>(0);
}
template <Expression A>
constexpr auto conj(A a) {
  if constexpr (detail::Complex<A>)
    return complex(real(a), -imag(a));
  else
    return a;
}

template <Expression A>
  requires detail::Complex<A>
constexpr auto abs(A a) {
  return hypot(real(a), imag(a));
}
template <Expression A>
  requires detail::Complex<A>
constexpr auto operator-(A a) {
  return complex(-real(a), -imag(a));
}

template <class A, class B>
  requires detail::Operands<A, B> && detail::Complex<A> && detail::Complex<B>
constexpr auto operator+(A a, B b) {
  return complex(real(a) + real(b), imag(a) + imag(b));
}
template <class A, class B>
  requires detail::Operands<A, B> && detail::Complex<A> && detail::Complex<B>
constexpr auto operator-(A a, B b) {
  return complex(real(a) - real(b), imag(a) - imag(b));
}
/// The textbook product, with no special care for infinities.
template <class A, class B>
  requires detail::Operands<A, B> && detail::Complex<A> && detail::Complex<B>
constexpr auto operator*(A a, B b) {
  return complex((real(a) * real(b)) - (imag(a) * imag(b)),
                 (real(a) * imag(b)) + (imag(a) * real(b)));
}

}  // namespace lanefold::expr
