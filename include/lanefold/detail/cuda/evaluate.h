// Walks an expression's type, on one thread's values.
#pragma once

#include "lanefold/detail/cuda/kernel.h"
#include "lanefold/detail/expr/half.h"
#include "lanefold/detail/expr/scalar.h"

#ifdef __CUDACC__
#include "lanefold/detail/cuda/thread.h"
#endif

namespace lanefold::detail::cuda {

using scalar::Value;

/// Binds the first placeholders to values. Those after them read the kernel's parameters.
template <class... V>
struct Scope {
  static constexpr size_t kBound = sizeof...(V);
  const Param* params;
  Slots<V...> values;
};

template <class... V>
LANEFOLD_DEVICE Scope<V...> bind(const Param* params, V... values) {
  return {params, {{values}...}};
}

template <class E>
struct Evaluator;

template <class E, class S>
LANEFOLD_DEVICE auto evaluate(const S& scope) {
  return Evaluator<E>::run(scope);
}

template <size_t I, class T>
struct Evaluator<expr::Arg<I, T>> {
  template <class S>
  static LANEFOLD_DEVICE Value<T> run(const S& scope) {
    if constexpr (I < S::kBound)
      return slot<I>(scope.values);
    else
      return scope.params[I - S::kBound].template as<T>();
  }
};

template <class T, uint64_t kBits>
struct Evaluator<expr::Constant<T, kBits>> {
  template <class S>
  static LANEFOLD_DEVICE T run(const S& /*scope*/) {
    return scalar::reinterpret<T>(static_cast<Bits<T>>(kBits));
  }
};

template <class Op, class T, class... Operand>
struct Evaluator<expr::Node<Op, T, Operand...>> {
  template <class S>
  static LANEFOLD_DEVICE Value<T> run([[maybe_unused]] const S& scope) {
    if constexpr (std::is_same_v<Op, op::Refused>)
      return {};
    else if constexpr (std::is_same_v<Op, op::Abs> && kIsFloat<T>)
      return cuda::magnitude(Evaluator<Operand>::run(scope)...);
    else if constexpr (std::is_same_v<Op, op::Neg> && kIsFloat<T>)
      return cuda::negated(Evaluator<Operand>::run(scope)...);
    else
      return scalar::apply<Op, Value<T>>(Evaluator<Operand>::run(scope)...);
  }
};

template <class Body, Opcode kName, class T, class... Operand>
struct Evaluator<expr::Node<op::Call<Body, kName>, T, Operand...>> {
  template <class S>
  static LANEFOLD_DEVICE Value<T> run(const S& scope) {
    return Evaluator<Body>::run(cuda::bind(nullptr, Evaluator<Operand>::run(scope)...));
  }
};

template <class T, class Condition, class Rare, class Usual>
struct Evaluator<expr::Node<op::Rarely, T, Condition, Rare, Usual>> {
  template <class S>
  static LANEFOLD_DEVICE Value<T> run(const S& scope) {
    if (__builtin_expect(evaluate<Condition>(scope), 0)) return evaluate<Rare>(scope);
    return evaluate<Usual>(scope);
  }
};

template <class Condition>
struct Evaluator<expr::Node<op::Flag, void, Condition>> : Evaluator<Condition> {};

/// The values of all outputs, flags included.
template <class... Output>
struct Evaluator<expr::Node<op::Outputs, void, Output...>> {
  template <class S>
  static LANEFOLD_DEVICE auto run(const S& scope) {
    return Slots<decltype(evaluate<Output>(scope))...>{{evaluate<Output>(scope)}...};
  }
};
template <class T, class... Part>
struct Evaluator<expr::Node<op::Group, T, Part...>>
    : Evaluator<expr::Node<op::Outputs, void, Part...>> {};
template <class Inputs, class Params, class Outputs>
struct Evaluator<Program<Inputs, Params, Outputs>> : Evaluator<Outputs> {};

/// Between float and a 16-bit float, or from a type to itself.
template <class To, class From>
LANEFOLD_DEVICE Lane<To> convert_stored(Lane<From> value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else {
#ifdef __CUDA_ARCH__
    Lane<To> result;
    if constexpr (std::is_same_v<To, Float16>)
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    else if constexpr (std::is_same_v<To, BFloat16>)
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(value));
    else if constexpr (std::is_same_v<From, Float16>)
      asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
    else
      result = __uint_as_float(uint32_t{value} << 16);
    return result;
#else
    return evaluate<HalfCast<To, From>>(cuda::bind(nullptr, value));
#endif
  }
}

template <class T, class A>
  requires(kIsHalf<T> || kIsHalf<TypeOf<A>>)
struct Evaluator<expr::Node<op::Cast, T, A>> {
  template <class S>
  static LANEFOLD_DEVICE Value<T> run(const S& scope) {
    return convert_stored<T, TypeOf<A>>(evaluate<A>(scope));
  }
};

#ifdef __CUDA_ARCH__
// One instruction, which also takes the magnitude of its operand for nothing.
template <class A, class B>
struct Evaluator<expr::Node<op::MaxMagnitude, float, A, B>> {
  template <class S>
  static LANEFOLD_DEVICE float run(const S& scope) {
    float larger;
    asm("max.NaN.f32 %0, %1, %2;"
        : "=f"(larger)
        : "f"(evaluate<A>(scope)), "f"(evaluate<B>(scope)));
    return larger;
  }
};
#endif

struct NothingShared {};

/// The base of a kernel's body, which adds `run(args, shared)` and may replace these defaults.
template <class Arguments>
struct KernelBody {
  using Args = Arguments;
  using Shared = NothingShared;
  /// How many of its blocks a multiprocessor should have the registers for.
  static constexpr int kBlocks = 1;
};

#ifndef __CUDACC_RTC__
template <class Body, class Shared = typename Body::Shared>
inline constexpr Kernel kKernelOf = {
    &launch<Body>, std::is_same_v<Shared, NothingShared> ? 0 : int{sizeof(Shared)}};
#endif

}  // namespace lanefold::detail::cuda
