// From a formula and a dtype to the traced programs that a back end compiles.
#pragma once

#include "lanefold/detail/expr/cast.h"
#include "lanefold/detail/expr/complex.h"

namespace lanefold::detail {

/// The type in which a stored T is computed.
template <class T>
struct Widen {
  using Type = std::conditional_t<kIsHalf<T>, float, T>;
};
template <>
struct Widen<Complex32> {
  using Type = std::complex<float>;
};
template <class T, size_t kCount>
struct Widen<Several<T, kCount>> {
  using Type = Several<typename Widen<T>::Type, kCount>;
};
template <class T>
using Computed = typename Widen<T>::Type;

/// The way back: how a computed T is stored when the inputs' parts are of type Half.
template <class T, class Half>
struct Narrow {
  using Type = std::conditional_t<std::is_same_v<T, float> && kIsHalf<Half>, Half, T>;
};
template <>
struct Narrow<std::complex<float>, Float16> {
  using Type = Complex32;
};
template <class T, size_t kCount, class Half>
struct Narrow<Several<T, kCount>, Half> {
  using Type = Several<typename Narrow<T, Half>::Type, kCount>;
};

/// The stored type of the output E. A cast says it outright; other results follow the inputs.
template <class E, class Input>
using StoredAs = std::conditional_t<kIsNode<E, op::Cast>, TypeOf<E>,
                                    typename Narrow<TypeOf<E>, typename Parts<Input>::Part>::Type>;

template <class E>
constexpr auto storable(E result) {
  if constexpr (!kIsExpression<E>)
    return result;
  else if constexpr (kIsMask<TypeOf<E>>)
    return make_node<op::BitCast, bool>(expr::cast<uint8_t>(result));
  else
    return result;
}

/// Calls `visit` on the values of a result, which is one expression or several from `outputs`.
template <class E, class Visit>
constexpr auto unpack(E result, Visit visit) {
  return visit(result);
}
template <class... E, class Visit>
constexpr auto unpack(expr::Node<op::Outputs, void, E...> results, Visit visit) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return visit(operand<I>(results)...);
  }(std::index_sequence_for<E...>{});
}

template <class Formula>
struct Storable {
  constexpr auto operator()(auto... arguments) const {
    return unpack(Formula{}(arguments...), [](auto... results) {
      static_assert((kIsExpression<decltype(results)> && ...),
                    "lanefold: a formula must return an expression of its arguments");
      return expr::outputs(storable(results)...);
    });
  }
};

template <class... A, class... B>
auto joined(List<A...>, List<B...>) -> List<A..., B...>;
template <class A, class B>
using Join = decltype(joined(A{}, B{}));

template <class Input, class Inputs, class Params, class... Output>
auto stored_outputs(Program<Inputs, Params, expr::Node<op::Outputs, void, Output...>>)
    -> List<StoredAs<Output, Input>...>;

/// A program for the map schedule, with the types in memory of its inputs and then its outputs.
template <class Traced, class Stored>
struct Mapping {};

/// Formula on kInputs tensors of type Stored, seen as type Seen, and then on kParams parameters.
template <class Formula, class Stored, size_t kInputs, size_t kParams = 0,
          class Seen = Computed<Stored>,
          class Traced = TraceProgram<Storable<Formula>, Repeat<Seen, kInputs>,
                                      Repeat<typename Parts<Computed<Stored>>::Part, kParams>>>
using TraceMapping =
    Mapping<Traced, Join<Repeat<Stored, kInputs>, decltype(stored_outputs<Stored>(Traced{}))>>;

/// Initial is an Outputs node of constants. Step takes (states, inputs), Merge (states, states)
/// and Finish (states). Stored lists the inputs and then the output.
template <class Initial, class Step, class Merge, class Finish, class Stored>
struct Reduction {};

template <class Reducer>
struct InitOf {
  constexpr auto operator()(auto x) const { return Reducer::init(x); }
};
template <class Reducer>
struct MergeWith {
  constexpr auto operator()(auto... states) const { return Reducer::merge(states...); }
};
template <class Reducer>
struct FinishWith {
  constexpr auto operator()(auto... states) const { return storable(Reducer::finish(states...)); }
};
template <class Formula, class Reducer, size_t kStates>
struct StepWith {
  template <class All, size_t... S, size_t... I>
  static constexpr auto split(All all, std::index_sequence<S...>, std::index_sequence<I...>) {
    return Reducer::step(slot<S>(all)..., Formula{}(slot<kStates + I>(all)...));
  }
  template <class... A>
  constexpr auto operator()(A... all) const {
    return split(Slots<A...>{{all}...}, std::make_index_sequence<kStates>{},
                 std::make_index_sequence<sizeof...(A) - kStates>{});
  }
};

template <class E>
inline constexpr bool kIsConstant = false;
template <class T, uint64_t kBits>
inline constexpr bool kIsConstant<expr::Constant<T, kBits>> = true;

template <class Inputs, class Params, class... Output>
auto output_types(Program<Inputs, Params, expr::Node<op::Outputs, void, Output...>>)
    -> List<TypeOf<Output>...>;

template <class Formula, class Reducer, class Stored, class Inputs, class Params, class Initial>
struct ReductionTracer;
template <class Formula, class Reducer, class Stored, class... Input, class Params, class... Start>
struct ReductionTracer<Formula, Reducer, Stored, List<Input...>, Params,
                       expr::Node<op::Outputs, void, Start...>> {
  static_assert((kIsConstant<Start> && ...), "lanefold: a reducer's init must return constants");
  using States = List<TypeOf<Start>...>;
  using Step = TraceProgram<StepWith<Formula, Reducer, sizeof...(Start)>,
                            List<TypeOf<Start>..., Input...>, Params>;
  using Merge = TraceProgram<MergeWith<Reducer>, Join<States, States>>;
  static_assert(std::is_same_v<decltype(output_types(Step{})), States> &&
                    std::is_same_v<decltype(output_types(Merge{})), States>,
                "lanefold: a reducer's step and merge must return the types that its init does");
  using Finish = TraceProgram<FinishWith<Reducer>, States>;
  using Type =
      Reduction<expr::Node<op::Outputs, void, Start...>, Step, Merge, Finish,
                Join<Repeat<Stored, sizeof...(Input)>, decltype(stored_outputs<Stored>(Finish{}))>>;
};

template <class Formula, class... T>
auto traced_on(List<T...>) -> Trace<Formula, T...>;

template <class Formula, class Reducer, class Stored, size_t kInputs, size_t kParams,
          class Inputs = Repeat<Computed<Stored>, kInputs>,
          class Params = Repeat<typename Parts<Computed<Stored>>::Part, kParams>,
          class Term = decltype(traced_on<Formula>(Join<Inputs, Params>{}))>
using TraceReduction =
    typename ReductionTracer<Formula, Reducer, Stored, Inputs, Params,
                             typename AsOutputs<Trace<InitOf<Reducer>, TypeOf<Term>>>::Type>::Type;

template <class T, uint64_t kBits>
constexpr T value_of(expr::Constant<T, kBits> /*constant*/) {
  return std::bit_cast<T>(static_cast<Bits<T>>(kBits));
}

}  // namespace lanefold::detail
