// What every kind of definition holds, and the checks that it gets at compile time.
#pragma once

#include "lanefold/detail/expr/reducers.h"
#include "lanefold/detail/plan/variants.h"

namespace lanefold {

/// A run-time scalar. Calls give it as an attribute; the formula gets it after the inputs, in their
/// real compute type.
struct Parameter {
  const char* name = nullptr;
  double default_value = 0;
};

namespace detail {

inline constexpr DTypeSet kNoDTypes;

struct Signature {
  const char* name = nullptr;
  std::array<const char*, kMaxOperands> inputs{};
  std::array<Parameter, kMaxParams> parameters{};
  size_t input_count = 0;
  size_t parameter_count = 0;
};

/// `Tracer::For<T>` is what a back end compiles for the stored type T.
template <DTypeSet kDTypes, class Tracer>
struct Definition {
  Signature signature;

  template <class Visit>
  static void for_each_request(Visit visit) {
    visit_all(visit, StorageTypes{});
  }

 private:
  template <class T, class Visit>
  static void visit_one([[maybe_unused]] Visit& visit) {
    if constexpr (kDTypes.contains(kDTypeOf<T>)) visit(typename Tracer::template For<T>{});
  }
  template <class Visit, class... T>
  static void visit_all(Visit& visit, List<T...> /*types*/) {
    (visit_one<T>(visit), ...);
  }
};

/// The formula sees the dtypes in kUnwidened as they are stored, which suits work on bits.
template <class Formula, size_t kInputs, size_t kParams = 0, DTypeSet kUnwidened = kNoDTypes>
struct MapTracer {
  using Kind = MapVariant;
  template <class T>
  using For = TraceMapping<Formula, T, kInputs, kParams,
                           std::conditional_t<kUnwidened.contains(kDTypeOf<T>), T, Computed<T>>>;
};

template <class Formula, class Reducer, size_t kInputs, size_t kParams>
struct ReduceTracer {
  using Kind = ReduceVariant;
  template <class T>
  using For = TraceReduction<Formula, Reducer, T, kInputs, kParams>;
};

template <DTypeSet kDTypes, class... T>
auto first_of(List<T...> /*types*/)
    -> decltype(slot<std::countr_zero(kDTypes.members)>(Slots<T...>{}));

constexpr DTypeSet without_first(DTypeSet dtypes) {
  dtypes.members &= dtypes.members - 1;
  return dtypes;
}

template <class E>
inline constexpr bool kIsRefused = std::is_same_v<E, op::Refused>;
template <class Body, Opcode kName>
inline constexpr bool kIsRefused<op::Call<Body, kName>> = kIsRefused<Body>;
template <class Op, class T, class... Operand>
inline constexpr bool kIsRefused<expr::Node<Op, T, Operand...>> =
    (kIsRefused<Op> || ... || kIsRefused<Operand>);

template <class Formula, class... A>
constexpr auto accepts(A... arguments) {
  constexpr bool kFits = requires { Formula{}(arguments...); };
  static_assert(
      kFits, "lanefold: the formula needs one `auto` argument for each input and each parameter");
  if constexpr (kFits) {
    using Result = decltype(Formula{}(arguments...));
    static_assert(kIsExpression<Result>,
                  "lanefold: a formula must return an expression, such as constant<T>(1) for 1");
    return std::bool_constant<(kIsExpression<Result> && !kIsRefused<Result>)>{};
  } else {
    return std::false_type{};
  }
}

template <class Formula, class... T, size_t... I>
constexpr auto takes(List<T...> /*types*/, std::index_sequence<I...> /*arguments*/) {
  return accepts<Formula>(
      placeholder<parts_before<T...>(I), T>(std::make_index_sequence<Parts<T>::kCount>{})...);
}

/// It stops at the first dtype that fails, so that a mistake is reported once.
template <DTypeSet kDTypes, class Formula, size_t kInputs, size_t kParams>
constexpr bool takes_all() {
  if constexpr (kDTypes.members == 0) {
    return true;
  } else {
    using T = Computed<std::remove_cvref_t<decltype(first_of<kDTypes>(StorageTypes{}))>>;
    using Arguments = Join<Repeat<T, kInputs>, Repeat<typename Parts<T>::Part, kParams>>;
    using Indices = std::make_index_sequence<kInputs + kParams>;
    if constexpr (decltype(takes<Formula>(Arguments{}, Indices{}))::value)
      return takes_all<without_first(kDTypes), Formula, kInputs, kParams>();
    else
      return false;
  }
}

/// Checks what can be said in plain words. A definition that fails has no dtypes, so that no
/// further errors follow.
template <DTypeSet kDTypes, class Tracer, class Formula, size_t kInputs, size_t kParams>
constexpr auto define(const char* name, const char* const* inputs, const Parameter* parameters) {
  constexpr bool kTyped = kDTypes.members != 0 && !kDTypes.contains(DType::kBool);
  constexpr bool kStateless = std::is_empty_v<Formula> && std::is_default_constructible_v<Formula>;
  constexpr bool kSmall = kInputs < kMaxOperands && kParams <= kMaxParams;
  static_assert(kTyped, "lanefold: an operator needs one or more dtypes, and bool is not offered");
  static_assert(kStateless, "lanefold: a formula cannot capture; declare a Parameter instead");
  static_assert(kSmall, "lanefold: an operator has at most 11 inputs and 8 parameters");
  if constexpr (kTyped && kStateless && kSmall) {
    constexpr bool kFits = takes_all<kDTypes, Formula, kInputs, kParams>();
    Signature signature{.name = name, .input_count = kInputs, .parameter_count = kParams};
    std::copy_n(inputs, kInputs, signature.inputs.begin());
    std::copy_n(parameters, kParams, signature.parameters.begin());
    return Definition<kFits ? kDTypes : kNoDTypes, Tracer>{signature};
  } else {
    return Definition<kNoDTypes, Tracer>{};
  }
}

}  // namespace detail

}  // namespace lanefold
