// The types that a formula builds when it is called on placeholders.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "lanefold/detail/core/dtype.h"
#include "lanefold/detail/expr/opcode.h"

namespace lanefold::detail {

/// The type of a comparison between two T. Vector units keep one mask format for each lane type.
template <class T>
struct Mask {
  using Compared = T;
};

template <class T>
inline constexpr bool kIsMask = false;
template <class T>
inline constexpr bool kIsMask<Mask<T>> = true;
template <class T>
inline constexpr bool kIsFloat = std::is_same_v<T, float> || std::is_same_v<T, double>;
template <class T>
inline constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;
template <class T>
inline constexpr bool kIsNumber = kIsFloat<T> || kIsInteger<T>;
template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The unsigned and signed integers as wide as T.
template <class T>
using Bits =
    std::conditional_t<sizeof(T) == 1, uint8_t,
                       std::conditional_t<sizeof(T) == 2, uint16_t,
                                          std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;
template <class T>
using SignedBits = std::make_signed_t<Bits<T>>;

template <class T>
struct LaneOf {
  using Type = std::conditional_t<kIsHalf<T>, uint16_t, T>;
};
template <>
struct LaneOf<bool> {
  using Type = uint8_t;
};
template <class T>
struct LaneOf<Mask<T>> : LaneOf<T> {};
/// What a register holds for a value of type T.
template <class T>
using Lane = typename LaneOf<T>::Type;

// A tuple that costs the compiler far less than std::tuple.
template <size_t I, class T>
struct Slot {
  T value;
};
template <class Indices, class... T>
struct SlotsOf;
template <size_t... I, class... T>
struct SlotsOf<std::index_sequence<I...>, T...> : Slot<I, T>... {};
template <class... T>
using Slots = SlotsOf<std::index_sequence_for<T...>, T...>;

template <size_t I, class T>
LANEFOLD_INLINE constexpr const T& slot(const Slot<I, T>& slots) {
  return slots.value;
}
template <size_t I, class T>
LANEFOLD_INLINE constexpr T& slot(Slot<I, T>& slots) {
  return slots.value;
}

}  // namespace lanefold::detail

// Nodes live beside the operations on them, so that a formula finds those without a prefix.
namespace lanefold::expr {

/// A placeholder for the I-th value that a back end supplies.
template <size_t I, class T>
struct Arg {
  using Type = T;
};

/// A number written in a formula. Tracing turns it into a Constant.
template <class T>
struct Literal {
  using Type = T;
  T value;
};

template <class T, uint64_t kBits>
struct Constant {
  using Type = T;
};

/// Op applied to the operands, giving a T.
template <class Op, class T, class... Operand>
struct Node {
  using Type = T;
  detail::Slots<Operand...> operands;
};

}  // namespace lanefold::expr

namespace lanefold::detail {

// The primitives that a back end evaluates. scalar.h defines what each means.
namespace op {
/// The base of a primitive or a formula that is recorded as this one opcode.
template <Opcode kOpcode>
struct Named {
  static constexpr Opcode kName = kOpcode;
};

struct Add : Named<Opcode::kAdd> {};
struct Sub : Named<Opcode::kSub> {};
struct Mul : Named<Opcode::kMul> {};
struct Div : Named<Opcode::kDiv> {};
struct Neg : Named<Opcode::kNeg> {};
struct Abs : Named<Opcode::kAbs> {};
struct Sqrt : Named<Opcode::kSqrt> {};
struct Fma : Named<Opcode::kFma> {};
struct MulAdd : Named<Opcode::kMulAdd> {};
struct Min : Named<Opcode::kQuickMin> {};
struct Max : Named<Opcode::kQuickMax> {};
/// Max of two magnitudes, in which a NaN wins.
struct MaxMagnitude {};
struct Equal : Named<Opcode::kEqual> {};
struct Less : Named<Opcode::kLess> {};
struct LessEqual : Named<Opcode::kLessEqual> {};
struct And : Named<Opcode::kAnd> {};
struct Or : Named<Opcode::kOr> {};
struct Xor : Named<Opcode::kXor> {};
struct Not : Named<Opcode::kNot> {};
struct ShiftLeft : Named<Opcode::kShiftLeft> {};
struct ShiftRight : Named<Opcode::kShiftRight> {};
/// Only the CPU's interpreter uses it.
struct PopCount {};
struct Where : Named<Opcode::kWhere> {};
struct Cast {};
struct BitCast {};
/// The C library's functions take one value at a time, so only rare branches use them.
struct LibrarySin : Named<Opcode::kLibrarySin> {};
struct LibraryCos : Named<Opcode::kLibraryCos> {};
struct LibraryTan : Named<Opcode::kLibraryTan> {};
struct LibraryFmod : Named<Opcode::kLibraryFmod> {};
/// Evaluates Body with its placeholders bound to the operands. It may be a named function.
template <class Body, Opcode kName = Opcode::kNone>
struct Call {};
/// Where, for a condition so rare that the second operand is worth a branch.
struct Rarely : Named<Opcode::kWhere> {};
/// Values that lie next to each other in memory, such as the parts of a complex number.
struct Group {};
/// All that a formula returns.
struct Outputs {};
/// An output that is not stored: the kernel reports where its condition holds.
struct Flag {};
/// Stands in for an operation that failed its check, so that no further errors follow.
struct Refused {};
}  // namespace op

template <class E>
inline constexpr bool kIsExpression = false;
template <size_t I, class T>
inline constexpr bool kIsExpression<expr::Arg<I, T>> = true;
template <class T>
inline constexpr bool kIsExpression<expr::Literal<T>> = true;
template <class T, uint64_t kBits>
inline constexpr bool kIsExpression<expr::Constant<T, kBits>> = true;
template <class Op, class T, class... Operand>
inline constexpr bool kIsExpression<expr::Node<Op, T, Operand...>> = true;

template <class E, class Op>
inline constexpr bool kIsNode = false;
template <class Op, class T, class... Operand>
inline constexpr bool kIsNode<expr::Node<Op, T, Operand...>, Op> = true;

template <class E>
using TypeOf = typename std::remove_cvref_t<E>::Type;

template <class Op, class T, class... Operand>
constexpr expr::Node<Op, T, Operand...> make_node(Operand... operands) {
  return {{{operands}...}};
}

template <size_t I, class E>
constexpr auto operand(const E& node) {
  return slot<I>(node.operands);
}

}  // namespace lanefold::detail

namespace lanefold::expr {

template <class E>
concept Expression = detail::kIsExpression<E>;

/// The C++ type of an expression's value, as in `cast<TypeOf<decltype(x)>>(y)`.
using detail::TypeOf;

}  // namespace lanefold::expr
