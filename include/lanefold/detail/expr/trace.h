// Turns a formula into a type that holds all of it, constants included. A back end needs nothing
// else, and equal parts are equal types, which the compiler then merges.
#pragma once

#include <algorithm>
#include <array>

#include "lanefold/detail/core/limits.h"
#include "lanefold/detail/expr/node.h"

namespace lanefold::detail {

template <class E>
inline constexpr bool kHasLiteral = false;
template <class T>
inline constexpr bool kHasLiteral<expr::Literal<T>> = true;
template <class Op, class T, class... Operand>
inline constexpr bool kHasLiteral<expr::Node<Op, T, Operand...>> = (kHasLiteral<Operand> || ...);

template <class Source, size_t I>
struct OperandOf {
  static constexpr auto kValue = operand<I>(Source::kValue);
};

// Replaces each Literal in Source::kValue, whose type is E, by a Constant.
template <class Source, class E, bool = kHasLiteral<E>>
struct Freeze {
  using Type = E;
};
template <class Source, class T>
struct Freeze<Source, expr::Literal<T>, true> {
  using Type = expr::Constant<T, std::bit_cast<Bits<T>>(Source::kValue.value)>;
};
template <class Source, class Indices, class E>
struct FreezeOperands;
template <class Source, size_t... I, class Op, class T, class... Operand>
struct FreezeOperands<Source, std::index_sequence<I...>, expr::Node<Op, T, Operand...>> {
  using Type = expr::Node<Op, T, typename Freeze<OperandOf<Source, I>, Operand>::Type...>;
};
template <class Source, class Op, class T, class... Operand>
struct Freeze<Source, expr::Node<Op, T, Operand...>, true>
    : FreezeOperands<Source, std::index_sequence_for<Operand...>, expr::Node<Op, T, Operand...>> {};

/// kCount values of T that lie together, as an input or output type.
template <class T, size_t kCount>
struct Several {};

// How many placeholders an input of type T takes, and what the formula receives for it.
template <class T>
struct Parts {
  using Part = T;
  static constexpr size_t kCount = 1;
};
template <class T, size_t kSeveral>
struct Parts<Several<T, kSeveral>> {
  using Part = T;
  static constexpr size_t kCount = kSeveral;
};
template <class T>
struct Parts<std::complex<T>> : Parts<Several<T, 2>> {};
template <>
struct Parts<Complex32> : Parts<Several<Float16, 2>> {};

template <size_t kFirst, class T, size_t... I>
constexpr auto placeholder(std::index_sequence<I...> /*parts*/) {
  if constexpr (sizeof...(I) == 1) {
    return expr::Arg<kFirst, T>{};
  } else {
    return make_node<op::Group, T>(expr::Arg<kFirst + I, typename Parts<T>::Part>{}...);
  }
}

template <class... T>
constexpr size_t parts_before(size_t input) {
  const size_t counts[] = {Parts<T>::kCount..., 0};
  size_t total = 0;
  for (size_t i = 0; i < input; ++i) total += counts[i];
  return total;
}

/// The input that the placeholder numbered `part` belongs to.
template <class... T>
constexpr size_t input_of(size_t part) {
  size_t input = 0;
  while (parts_before<T...>(input + 1) <= part) ++input;
  return input;
}
template <size_t kPart, class... T>
inline constexpr size_t kInputOf = input_of<T...>(kPart);
template <size_t kPart, class... T>
inline constexpr size_t kPartWithin = kPart - parts_before<T...>(kInputOf<kPart, T...>);

template <class Formula, class Indices, class... T>
struct Called;
template <class Formula, size_t... I, class... T>
struct Called<Formula, std::index_sequence<I...>, T...> {
  static constexpr auto kValue = Formula{}(
      placeholder<parts_before<T...>(I), T>(std::make_index_sequence<Parts<T>::kCount>{})...);
};

template <class Formula, class... T>
struct Tracer {
  using Source = Called<std::remove_cv_t<Formula>, std::index_sequence_for<T...>, T...>;
  using Result = std::remove_cv_t<decltype(Source::kValue)>;
  static_assert(kIsExpression<Result>,
                "lanefold: a formula must return an expression of its arguments");
  using Type = typename Freeze<Source, Result>::Type;
};

/// The expression that Formula gives for arguments of the types T.
template <class Formula, class... T>
using Trace = typename Tracer<Formula, T...>::Type;

template <class E>
struct AsOutputs {
  using Type = expr::Node<op::Outputs, void, E>;
};
template <class... E>
struct AsOutputs<expr::Node<op::Outputs, void, E...>> {
  using Type = expr::Node<op::Outputs, void, E...>;
};

/// A traced formula with its signature. Inputs vary by element; Params are fixed for a call.
template <class Inputs, class Params, class Outputs>
struct Program;
template <class... Input, class... Param, class... Output>
struct Program<List<Input...>, List<Param...>, expr::Node<op::Outputs, void, Output...>> {};

template <class Formula, class Inputs, class Params>
struct ProgramTracer;
template <class Formula, class... Input, class... Param>
struct ProgramTracer<Formula, List<Input...>, List<Param...>> {
  using Type = Program<List<Input...>, List<Param...>,
                       typename AsOutputs<Trace<Formula, Input..., Param...>>::Type>;
};
template <class Formula, class Inputs, class Params = List<>>
using TraceProgram = typename ProgramTracer<Formula, Inputs, Params>::Type;

template <class T, size_t>
using Same = T;
template <class T, class Indices>
struct Repeater;
template <class T, size_t... I>
struct Repeater<T, std::index_sequence<I...>> {
  using Type = List<Same<T, I>...>;
};
/// A List of kCount times T.
template <class T, size_t kCount>
using Repeat = typename Repeater<T, std::make_index_sequence<kCount>>::Type;

// The bytes of the widest lane anywhere in an expression, which fixes the lanes of a vector.
template <class T>
inline constexpr size_t kLaneBytes = sizeof(Lane<typename Parts<T>::Part>);
template <>
inline constexpr size_t kLaneBytes<void> = 1;
template <class Op>
inline constexpr size_t kWidestInside = 1;
template <class E>
inline constexpr size_t kWidest = kLaneBytes<TypeOf<E>>;
template <class Op, class T, class... Operand>
inline constexpr size_t kWidest<expr::Node<Op, T, Operand...>> =
    std::max({kLaneBytes<T>, kWidestInside<Op>, kWidest<Operand>...});
template <class Body, Opcode kName>
inline constexpr size_t kWidestInside<op::Call<Body, kName>> = kWidest<Body>;

template <class T>
inline constexpr size_t kElementBytes = kLaneBytes<T> * Parts<T>::kCount;

// A rough count of operations, from which kernels choose how far to unroll.
template <class Op>
inline constexpr size_t kCostInside = 1;
template <class E>
inline constexpr size_t kCost = 0;
template <class Op, class T, class... Operand>
inline constexpr size_t kCost<expr::Node<Op, T, Operand...>> =
    (kCostInside<Op> + ... + kCost<Operand>);
template <class T, class Condition, class Rare, class Usual>
inline constexpr size_t kCost<expr::Node<op::Rarely, T, Condition, Rare, Usual>> =
    kCost<Condition> + kCost<Usual>;
template <class Body, Opcode kName>
inline constexpr size_t kCostInside<op::Call<Body, kName>> = kCost<Body>;
template <>
inline constexpr size_t kCostInside<op::BitCast> = 0;
template <class Inputs, class Params, class Outputs>
inline constexpr size_t kCost<Program<Inputs, Params, Outputs>> = kCost<Outputs>;
/// Above this cost a formula fills the registers by itself, so tiles shrink.
inline constexpr size_t kHeavyCost = 20;

/// A run-time parameter of a kernel, in both forms so that either keeps all its digits.
struct Param {
  double real = 0;
  int64_t integer = 0;

  template <class T>
  LANEFOLD_INLINE T as() const {
    if constexpr (kIsFloat<T>) {
      return static_cast<T>(real);
    } else {
      return static_cast<T>(integer);
    }
  }
};
using Params = std::array<Param, kMaxKernelParams>;

}  // namespace lanefold::detail
