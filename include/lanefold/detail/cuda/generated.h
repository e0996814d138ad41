// All that generated source includes. Its formula is a Code: a type with the float type T, kInputs,
// kParams, kResults, kCost, and `run(values, results)`, whose values are the inputs and then the
// parameters. As one node of an expression, it fits the kernels of compiled formulas.
#pragma once

#include "lanefold/detail/cuda/contraction_kernel.h"
#include "lanefold/detail/cuda/map_kernel.h"
#include "lanefold/detail/cuda/pair_reduction_kernel.h"
#include "lanefold/detail/cuda/reduce_kernel.h"
#include "lanefold/detail/expr/reducers.h"

namespace lanefold::detail {

namespace op {
template <class Code, size_t kResult>
struct Generated {};
}  // namespace op

template <class Code, size_t kResult>
inline constexpr size_t kCostInside<op::Generated<Code, kResult>> = Code::kCost;

namespace cuda {

template <class Code, size_t kResult, class T, class... Operand>
struct Evaluator<expr::Node<op::Generated<Code, kResult>, T, Operand...>> {
  template <class S>
  static LANEFOLD_DEVICE T run(const S& scope) {
    const T values[] = {evaluate<Operand>(scope)...};
    T results[Code::kResults];
    Code::run(values, results);
    return results[kResult];
  }
};

template <class Code, class Results = std::make_index_sequence<Code::kResults>>
struct AsFormula;
template <class Code, size_t... kResult>
struct AsFormula<Code, std::index_sequence<kResult...>> {
  template <size_t I, class... A>
  static constexpr auto result(A... values) {
    return make_node<op::Generated<Code, I>, typename Code::T>(values...);
  }
  template <class... A>
  constexpr auto operator()(A... values) const {
    if constexpr (sizeof...(kResult) == 1)
      return result<0>(values...);
    else
      return expr::outputs(result<kResult>(values...)...);
  }
};

template <class Code, class Stored>
using GeneratedMap = MapKernel<TraceMapping<AsFormula<Code>, Stored, Code::kInputs, Code::kParams>>;

template <class Code, class Stored, class Reducer>
using GeneratedReduction =
    ReduceKernel<TraceReduction<AsFormula<Code>, Reducer, Stored, Code::kInputs, Code::kParams>>;

/// A primitive on the bits of floats.
template <class Op, class T, class... Rest>
LANEFOLD_DEVICE T on_bits(T first, Rest... rest) {
  using scalar::reinterpret;
  return reinterpret<T>(
      scalar::apply<Op, Bits<T>>(reinterpret<Bits<T>>(first), reinterpret<Bits<T>>(rest)...));
}

template <class T>
LANEFOLD_DEVICE T from_bits(uint64_t word) {
  return scalar::reinterpret<T>(static_cast<Bits<T>>(word));
}

LANEFOLD_DEVICE double pop_count(double word) {
  return from_bits<double>(count_bits(scalar::reinterpret<uint64_t>(word)));
}

}  // namespace cuda
}  // namespace lanefold::detail
