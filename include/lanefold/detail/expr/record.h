// From a traced formula, which is a type, to a list of instructions that can be worked on at run
// time.
#pragma once

#include <vector>

#include "lanefold/detail/core/made_once.h"
#include "lanefold/detail/expr/programs.h"

namespace lanefold::detail {

/// The place of an instruction in its list. Operands come before their users.
using Id = int32_t;
inline constexpr Id kAbsent = -1;

struct Instruction {
  Opcode op = Opcode::kNone;
  std::array<Id, 5> operands = {kAbsent, kAbsent, kAbsent, kAbsent, kAbsent};
  /// The number of an input or parameter, the bits of a constant (a double, for kConstant), or the
  /// address of kRarely's code, which lasts as long as the process.
  uint64_t payload = 0;

  bool operator==(const Instruction&) const = default;
};

struct Code {
  std::vector<Instruction> instructions;
  std::vector<Id> results;

  Id add(const Instruction& instruction) {
    instructions.push_back(instruction);
    return static_cast<Id>(instructions.size()) - 1;
  }
};

/// Records an expression over floats T, and unsigned integers of that width. Anything else becomes
/// Opcode::kNone. With kExpands, named functions and rare branches are written out in primitives.
template <class T, bool kExpands>
class Recorder {
 public:
  template <class E>
  static Code record(size_t inputs) {
    Recorder recorder;
    Scope scope;
    for (size_t i = 0; i < inputs; ++i)
      scope.push_back(recorder.code_.add({.op = Opcode::kInput, .payload = i}));
    recorder.add_results(typename AsOutputs<E>::Type{}, scope);
    return std::move(recorder.code_);
  }

 private:
  using Scope = std::vector<Id>;

  template <class... E>
  void add_results(expr::Node<op::Outputs, void, E...> /*outputs*/, const Scope& scope) {
    code_.results = {add(E{}, scope)...};
  }

  Id add(Opcode op, const Scope& operands, uint64_t payload = 0) {
    Instruction instruction{.op = op, .payload = payload};
    for (size_t i = 0; i < operands.size(); ++i) instruction.operands.at(i) = operands[i];
    return code_.add(instruction);
  }

  template <size_t I, class A>
  Id add(expr::Arg<I, A> /*argument*/, const Scope& scope) {
    return scope[I];
  }

  template <class A, uint64_t kBits>
  Id add(expr::Constant<A, kBits> constant, const Scope& /*scope*/) {
    if constexpr (std::is_same_v<A, T>)
      return add(Opcode::kConstant, {}, std::bit_cast<uint64_t>(double{value_of(constant)}));
    else
      return add(sizeof(A) == sizeof(T) ? Opcode::kBits : Opcode::kNone, {}, kBits);
  }

  template <class Body, Opcode kName, class R, class... E>
  Id add(expr::Node<op::Call<Body, kName>, R, E...> /*call*/, const Scope& scope) {
    const Scope arguments = {add(E{}, scope)...};
    if constexpr (kExpands || kName == Opcode::kNone || !std::is_same_v<R, T>)
      return add(Body{}, arguments);
    else
      return add(kName, arguments);
  }

  template <class Condition, class Rare, class Usual>
    requires kExpands
  Id add(expr::Node<op::Rarely, T, Condition, Rare, Usual> /*choice*/, const Scope& scope) {
    const Code& rare = made_once([inputs = scope.size()] { return record<Rare>(inputs); });
    Scope operands = {add(Condition{}, scope), add(Usual{}, scope)};
    operands.insert(operands.end(), scope.begin(), scope.end());
    return add(Opcode::kRarely, operands, reinterpret_cast<uintptr_t>(&rare));
  }

  template <class Op, class R, class... E>
  Id add(expr::Node<Op, R, E...> /*node*/, const Scope& scope) {
    using A = CommonType<E...>;
    constexpr Opcode kOp = kNameOf<Op>;
    const Scope operands = {add(E{}, scope)...};
    if constexpr (kLaneBytes<R> != sizeof(T) || kLaneBytes<A> != sizeof(T))
      return add(Opcode::kNone, {});
    else if constexpr (std::is_same_v<Op, op::BitCast> ||
                       (std::is_same_v<Op, op::Cast> && (kIsMask<R> || std::is_same_v<R, A>)))
      return operands[0];
    else
      return add(kIsInteger<A> ? for_integers(kOp, std::is_signed_v<A>) : kOp, operands);
  }

  static constexpr Opcode for_integers(Opcode op, bool is_signed) {
    if (op == Opcode::kAdd) return Opcode::kIntegerAdd;
    if (op == Opcode::kSub) return Opcode::kIntegerSub;
    const bool on_bits = (op >= Opcode::kAnd && op <= Opcode::kNot) || op == Opcode::kShiftLeft ||
                         (op == Opcode::kShiftRight && !is_signed);
    return on_bits ? op : Opcode::kNone;
  }

  Code code_;
};

/// The instructions of Formula, on kInputs floats.
template <class Formula, class T, size_t kInputs, bool kExpands = false>
Code record() {
  using E = decltype(traced_on<Formula>(Repeat<T, kInputs>{}));
  return Recorder<T, kExpands>::template record<E>(kInputs);
}

}  // namespace lanefold::detail
