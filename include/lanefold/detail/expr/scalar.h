// What each primitive means, on one value. Vector targets fall back on these where they lack an
// instruction. A mask is a bool here, and a 16-bit float is its bits.
#pragma once

#include <cmath>
#include <cstring>

#include "lanefold/detail/expr/node.h"

namespace lanefold::detail::scalar {

template <class T>
using Value = std::conditional_t<kIsMask<T>, bool, Lane<T>>;

template <class To, class From>
LANEFOLD_INLINE To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Integers wrap, which only unsigned arithmetic of at least int's width may do in C++.
template <class T>
using Wrapping =
    std::conditional_t<kIsFloat<T>, T, std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <class T>
LANEFOLD_INLINE Wrapping<T> wrapping(T a) {
  return static_cast<Wrapping<T>>(a);
}

// Truncates toward zero and saturates. NaN gives 0.
template <class To, class From>
LANEFOLD_INLINE To float_to_integer(From a) {
  constexpr int kValueBits = (8 * sizeof(To)) - (std::is_signed_v<To> ? 1 : 0);
  constexpr uint64_t kLargest = ~uint64_t{0} >> (64 - kValueBits);
  constexpr From kAbove = From{2} * static_cast<From>(uint64_t{1} << (kValueBits - 1));
  if (a >= kAbove) return static_cast<To>(kLargest);
  if (a > (std::is_signed_v<To> ? -kAbove : From{0})) return static_cast<To>(a);
  return std::is_signed_v<To> && a < 0 ? static_cast<To>(~kLargest) : To{0};
}

template <class Op, class R, class A>
LANEFOLD_INLINE R apply(A a) {
  if constexpr (std::is_same_v<Op, op::Neg>) {
    if constexpr (kIsFloat<A>)
      return -a;
    else
      return static_cast<R>(0 - wrapping(a));
  } else if constexpr (std::is_same_v<Op, op::Abs>) {
    if constexpr (kIsFloat<A>)
      return std::fabs(a);
    else
      return a < 0 ? apply<op::Neg, R>(a) : a;
  } else if constexpr (std::is_same_v<Op, op::Sqrt>) {
    return std::sqrt(a);
  } else if constexpr (std::is_same_v<Op, op::LibrarySin>) {
    return static_cast<R>(std::sin(double{a}));
  } else if constexpr (std::is_same_v<Op, op::LibraryCos>) {
    return static_cast<R>(std::cos(double{a}));
  } else if constexpr (std::is_same_v<Op, op::LibraryTan>) {
    return static_cast<R>(std::tan(double{a}));
  } else if constexpr (std::is_same_v<Op, op::Not>) {
    if constexpr (std::is_same_v<A, bool>)
      return !a;
    else
      return static_cast<R>(~a);
  } else if constexpr (std::is_same_v<Op, op::BitCast>) {
    return reinterpret<R>(a);
  } else {
    static_assert(std::is_same_v<Op, op::Cast>);
    if constexpr (kIsFloat<A> && kIsInteger<R>)
      return float_to_integer<R>(a);
    else
      return static_cast<R>(a);
  }
}

template <class Op, class R, class A>
LANEFOLD_INLINE R apply(A a, A b) {
  [[maybe_unused]] constexpr unsigned kShiftMask = (8 * sizeof(A)) - 1;
  if constexpr (std::is_same_v<Op, op::Add>) {
    return static_cast<R>(wrapping(a) + wrapping(b));
  } else if constexpr (std::is_same_v<Op, op::Sub>) {
    return static_cast<R>(wrapping(a) - wrapping(b));
  } else if constexpr (std::is_same_v<Op, op::Mul>) {
    return static_cast<R>(wrapping(a) * wrapping(b));
  } else if constexpr (std::is_same_v<Op, op::Div>) {
    return a / b;
  } else if constexpr (std::is_same_v<Op, op::LibraryFmod>) {
    return std::fmod(a, b);
  } else if constexpr (std::is_same_v<Op, op::Min>) {  // Min and Max may drop a NaN.
    return a < b ? a : b;
  } else if constexpr (std::is_same_v<Op, op::Max>) {
    return b < a ? a : b;
  } else if constexpr (std::is_same_v<Op, op::MaxMagnitude>) {
    // As unsigned integers, magnitudes keep their order and a NaN of either sign is above them.
    return reinterpret<Bits<A>>(b) < reinterpret<Bits<A>>(a) ? a : b;
  } else if constexpr (std::is_same_v<Op, op::Equal>) {
    return a == b;
  } else if constexpr (std::is_same_v<Op, op::Less>) {
    return a < b;
  } else if constexpr (std::is_same_v<Op, op::LessEqual>) {
    return a <= b;
  } else if constexpr (std::is_same_v<Op, op::And>) {
    return static_cast<R>(a & b);
  } else if constexpr (std::is_same_v<Op, op::Or>) {
    return static_cast<R>(a | b);
  } else if constexpr (std::is_same_v<Op, op::Xor>) {
    return static_cast<R>(a ^ b);
  } else if constexpr (std::is_same_v<Op, op::ShiftLeft>) {
    return static_cast<R>(wrapping(a) << (wrapping(b) & kShiftMask));
  } else {
    static_assert(std::is_same_v<Op, op::ShiftRight>);
    return static_cast<R>(a >> (wrapping(b) & kShiftMask));
  }
}

template <class Op, class R, class A>
LANEFOLD_INLINE R apply(A a, R b, R c) {
  if constexpr (std::is_same_v<Op, op::Where>) {
    return a ? b : c;
  } else {
    static_assert(std::is_same_v<Op, op::Fma> || std::is_same_v<Op, op::MulAdd>);
    return std::fma(a, b, c);
  }
}

}  // namespace lanefold::detail::scalar
