// Arithmetic, comparisons, choice and bit operations on expressions. A plain number takes the
// type of the expression beside it; two expressions must have the same type.
#pragma once

#include <limits>

#include "lanefold/detail/expr/trace.h"

namespace lanefold::detail {

template <class... A>
concept Operands =
    (kIsExpression<A> || ...) && ((kIsExpression<A> || std::is_arithmetic_v<A>) && ...);

template <class First, class... Rest>
constexpr auto first_expression() {
  if constexpr (kIsExpression<First>)
    return First{};
  else
    return first_expression<Rest...>();
}
template <class... A>
using CommonType = TypeOf<decltype(first_expression<A...>())>;

template <class T, class A>
constexpr auto lift(A a) {
  if constexpr (kIsExpression<A>) {
    static_assert(std::is_same_v<TypeOf<A>, T>,
                  "lanefold: the operands have different types; convert one with cast<T>()");
    if constexpr (std::is_same_v<TypeOf<A>, T>)
      return a;
    else
      return make_node<op::Refused, T>();
  } else {
    static_assert(kIsFloat<T> || std::is_integral_v<A>,
                  "lanefold: a floating-point constant beside an integer; use cast<T>()");
    return expr::Literal<T>{static_cast<T>(a)};
  }
}

template <bool kAllowed, class Op, class T, class... A>
constexpr auto node_if([[maybe_unused]] A... a) {
  if constexpr (kAllowed)
    return make_node<Op, T>(lift<T>(a)...);
  else
    return make_node<op::Refused, T>();
}

template <class Op, class... A>
constexpr auto on_numbers(A... a) {
  using T = CommonType<A...>;
  static_assert(kIsNumber<T>, "lanefold: this operation needs real numbers");
  return node_if<kIsNumber<T>, Op, T>(a...);
}

template <class Op, class... A>
constexpr auto on_floats(A... a) {
  using T = CommonType<A...>;
  static_assert(kIsFloat<T>, "lanefold: this operation needs a floating-point dtype");
  return node_if<kIsFloat<T>, Op, T>(a...);
}

template <class Op, class... A>
constexpr auto on_integers(A... a) {
  using T = CommonType<A...>;
  static_assert(kIsInteger<T>, "lanefold: bit operations need integers; use bit_cast<T>()");
  return node_if<kIsInteger<T>, Op, T>(a...);
}

template <class Op, class A, class B>
constexpr auto compare(A a, B b) {
  using T = CommonType<A, B>;
  static_assert(kIsNumber<T>, "lanefold: comparisons need real numbers");
  return make_node<Op, Mask<T>>(lift<T>(a), lift<T>(b));
}

/// The same condition, in the mask format of T.
template <class T, class C>
constexpr auto mask_for(C condition) {
  static_assert(kIsMask<TypeOf<C>>, "lanefold: a condition must be a comparison");
  using From = typename TypeOf<C>::Compared;
  if constexpr (std::is_same_v<From, T>) {
    return condition;
  } else if constexpr (sizeof(From) == sizeof(T)) {
    return make_node<op::Cast, Mask<T>>(condition);
  } else {
    using Int = SignedBits<From>;
    const auto one_or_zero =
        make_node<op::Where, Int>(mask_for<Int>(condition), lift<Int>(1), lift<Int>(0));
    return mask_for<T>(compare<op::Less>(0, make_node<op::Cast, SignedBits<T>>(one_or_zero)));
  }
}

template <class Op, class A, class B>
constexpr auto on_masks(A a, B b) {
  static_assert(kIsMask<TypeOf<A>>, "lanefold: && and || need comparisons");
  return make_node<Op, TypeOf<A>>(a, mask_for<typename TypeOf<A>::Compared>(b));
}

template <class C, class... A>
constexpr auto chosen_type() {
  if constexpr ((kIsExpression<A> || ...))
    return CommonType<A...>{};
  else
    return typename TypeOf<C>::Compared{};
}

template <class A>
inline constexpr bool kIsSingle = std::is_same_v<TypeOf<A>, float>;
template <class T>
inline constexpr Bits<T> kSignBit = Bits<T>{1} << ((8 * sizeof(T)) - 1);
template <class T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kLargest = std::numeric_limits<T>::max();
template <class T>
inline constexpr T kSmallestNormal = std::numeric_limits<T>::min();

template <class T>
constexpr T two_to(int exponent) {
  return std::bit_cast<T>(static_cast<Bits<T>>(exponent + kExponentBias<T>) << kFractionBits<T>);
}

template <class T, class A>
constexpr auto convert(A a) {
  return make_node<op::Cast, T>(a);
}

/// Changes the sign bit of a 16-bit float, which keeps all its other bits.
template <class Op, class A>
constexpr auto on_sign_of_half(A a, uint16_t mask) {
  return make_node<op::BitCast, TypeOf<A>>(
      on_integers<Op>(make_node<op::BitCast, uint16_t>(a), mask));
}

/// A formula that is `op::Named` is recorded as that opcode, and so has a rule for its derivative.
template <class Formula>
inline constexpr Opcode kNameOf = Opcode::kNone;
template <class Formula>
  requires requires { Formula::kName; }
inline constexpr Opcode kNameOf<Formula> = Formula::kName;

/// A value of A's type. nvcc remembers that `TypeOf<A>` was spelled with A, and walks all of A
/// again wherever that type goes. Through nested calls, as in `pow`, that would take it minutes.
template <class A>
constexpr auto plain_value() {
  if constexpr (std::is_same_v<TypeOf<A>, float>)
    return float{};
  else if constexpr (std::is_same_v<TypeOf<A>, double>)
    return double{};
  else
    return TypeOf<A>{};
}

/// One instruction each, for operands known not to be NaN.
template <class A, class B>
constexpr auto quick_min(A a, B b) {
  return on_numbers<op::Min>(a, b);
}
template <class A, class B>
constexpr auto quick_max(A a, B b) {
  return on_numbers<op::Max>(a, b);
}

}  // namespace lanefold::detail

namespace lanefold::expr {

/// A constant of type T, for where no neighbouring expression gives the type.
template <class T, class A>
constexpr auto constant(A value) {
  return detail::lift<T>(value);
}

// Defines an operator on `a` and `b`, of which one may be a plain number.
#define LANEFOLD_INFIX(name, ...)   \
  template <class A, class B>       \
    requires detail::Operands<A, B> \
  constexpr auto name(A a, B b) {   \
    return __VA_ARGS__;             \
  }

// Integers wrap.
LANEFOLD_INFIX(operator+, detail::on_numbers<detail::op::Add>(a, b))
LANEFOLD_INFIX(operator-, detail::on_numbers<detail::op::Sub>(a, b))
LANEFOLD_INFIX(operator*, detail::on_numbers<detail::op::Mul>(a, b))
LANEFOLD_INFIX(operator/, detail::on_floats<detail::op::Div>(a, b))

template <Expression A>
constexpr auto operator-(A a) {
  if constexpr (detail::kIsHalf<TypeOf<A>>)
    return detail::on_sign_of_half<detail::op::Xor>(a, 0x8000);
  else
    return detail::on_numbers<detail::op::Neg>(a);
}

/// The smallest signed integer maps to itself.
template <Expression A>
constexpr auto abs(A a) {
  if constexpr (std::is_unsigned_v<TypeOf<A>>)
    return a;
  else if constexpr (detail::kIsHalf<TypeOf<A>>)
    return detail::on_sign_of_half<detail::op::And>(a, 0x7FFF);
  else
    return detail::on_numbers<detail::op::Abs>(a);
}

/// Correctly rounded.
template <Expression A>
constexpr auto sqrt(A a) {
  return detail::on_floats<detail::op::Sqrt>(a);
}

/// a * b + c, rounded once on every target. That is slow on x86 before AVX2.
template <class A, class B, class C>
  requires detail::Operands<A, B, C>
constexpr auto fma(A a, B b, C c) {
  return detail::on_floats<detail::op::Fma>(a, b, c);
}

/// a * b + c at the target's best speed: rounded once where it has the instruction, else twice.
template <class A, class B, class C>
  requires detail::Operands<A, B, C>
constexpr auto mul_add(A a, B b, C c) {
  return detail::on_floats<detail::op::MulAdd>(a, b, c);
}

template <Expression A>
constexpr auto operator!(A a) {
  static_assert(detail::kIsMask<TypeOf<A>>, "lanefold: ! needs a comparison");
  if constexpr (detail::kIsNode<A, detail::op::Not>)
    return detail::operand<0>(a);
  else
    return detail::make_node<detail::op::Not, TypeOf<A>>(a);
}
template <Expression A, Expression B>
constexpr auto operator&&(A a, B b) {
  return detail::on_masks<detail::op::And>(a, b);
}
template <Expression A, Expression B>
constexpr auto operator||(A a, B b) {
  return detail::on_masks<detail::op::Or>(a, b);
}

// As in C++, only != holds for a NaN.
LANEFOLD_INFIX(operator==, detail::compare<detail::op::Equal>(a, b))
LANEFOLD_INFIX(operator!=, !detail::compare<detail::op::Equal>(a, b))
LANEFOLD_INFIX(operator<, detail::compare<detail::op::Less>(a, b))
LANEFOLD_INFIX(operator>, detail::compare<detail::op::Less>(b, a))
LANEFOLD_INFIX(operator<=, detail::compare<detail::op::LessEqual>(a, b))
LANEFOLD_INFIX(operator>=, detail::compare<detail::op::LessEqual>(b, a))

template <Expression A>
constexpr auto isnan(A a) {
  return !detail::compare<detail::op::Equal>(a, a);
}

/// `a` where the condition holds, else `b`. Both are computed.
template <Expression C, class A, class B>
constexpr auto where(C condition, A a, B b) {
  static_assert(detail::kIsMask<TypeOf<C>>, "lanefold: a condition must be a comparison");
  using T = decltype(detail::chosen_type<C, A, B>());
  static_assert(detail::kIsNumber<T>, "lanefold: where needs real numbers to choose between");
  if constexpr (detail::kIsNode<C, detail::op::Not>) {
    return where(!condition, b, a);
  } else {
    return detail::make_node<detail::op::Where, T>(detail::mask_for<T>(condition),
                                                   detail::lift<T>(a), detail::lift<T>(b));
  }
}

/// The same value as `where`, but `rare` is computed only for vectors that need it.
template <Expression C, class A, class B>
  requires detail::Operands<A, B>
constexpr auto rarely(C condition, A rare, B usual) {
  using T = detail::CommonType<A, B>;
  return detail::make_node<detail::op::Rarely, T>(detail::mask_for<T>(condition),
                                                  detail::lift<T>(rare), detail::lift<T>(usual));
}

// On integers. Shift counts are taken modulo the width, and >> keeps a signed type's sign.
LANEFOLD_INFIX(operator&, detail::on_integers<detail::op::And>(a, b))
LANEFOLD_INFIX(operator|, detail::on_integers<detail::op::Or>(a, b))
LANEFOLD_INFIX(operator^, detail::on_integers<detail::op::Xor>(a, b))
LANEFOLD_INFIX(operator<<, detail::on_integers<detail::op::ShiftLeft>(a, b))
LANEFOLD_INFIX(operator>>, detail::on_integers<detail::op::ShiftRight>(a, b))
#undef LANEFOLD_INFIX

template <Expression A>
constexpr auto operator~(A a) {
  return detail::on_integers<detail::op::Not>(a);
}

/// The same bits as another type of the same size.
template <class T, Expression A>
constexpr auto bit_cast(A a) {
  static_assert(!detail::kIsMask<TypeOf<A>> && sizeof(T) == sizeof(TypeOf<A>),
                "lanefold: bit_cast needs a type of the same size");
  return detail::make_node<detail::op::BitCast, T>(a);
}

/// The bits of `a`, as an unsigned integer.
template <Expression A>
constexpr auto bits(A a) {
  return bit_cast<detail::Bits<TypeOf<A>>>(a);
}

/// `formula(arguments...)`, with each argument computed once however often the formula uses it.
/// Plain nesting repeats an argument in the expression's type, which slows the compiler.
template <class Formula, Expression... A>
constexpr auto call(Formula /*formula*/, A... arguments) {
  static_assert(((detail::Parts<TypeOf<A>>::kCount == 1) && ...),
                "lanefold: call takes real numbers; pass real(z) and imag(z)");
  using Body = detail::Trace<Formula, decltype(detail::plain_value<A>())...>;
  return detail::make_node<detail::op::Call<Body, detail::kNameOf<Formula>>, TypeOf<Body>>(
      arguments...);
}

/// Several results of one formula.
template <Expression... A>
constexpr auto outputs(A... results) {
  return detail::make_node<detail::op::Outputs, void>(results...);
}

}  // namespace lanefold::expr

namespace lanefold::detail {

/// `a`, negated where the sign bit of `b` is set.
template <class A, class B>
constexpr auto flip_sign(A a, B b) {
  using T = TypeOf<A>;
  return expr::bit_cast<T>(bits(a) ^ (bits(b) & kSignBit<T>));
}

template <class C>
constexpr auto flag(C condition) {
  return make_node<op::Flag, void>(condition);
}

/// c[0] + x * (c[1] + x * ...).
template <size_t kFirst = 0, class X, size_t kCount>
constexpr auto polynomial(X x, const double (&c)[kCount]) {
  if constexpr (kFirst + 1 == kCount)
    return lift<TypeOf<X>>(c[kFirst]);
  else
    return mul_add(polynomial<kFirst + 1>(x, c), x, c[kFirst]);
}

/// A fit with one list of coefficients for float32 and another for float64.
template <class X, size_t kFloats, size_t kDoubles>
constexpr auto polynomial(X x, const double (&floats)[kFloats], const double (&doubles)[kDoubles]) {
  if constexpr (kIsSingle<X>)
    return polynomial(x, floats);
  else
    return polynomial(x, doubles);
}

}  // namespace lanefold::detail
