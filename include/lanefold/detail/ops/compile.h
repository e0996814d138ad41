// Turns a definition into an Operator, compiling its CPU kernels on the way.
#pragma once

#include "lanefold/detail/cpu/pair_kernels.h"
#include "lanefold/detail/ops/make_operator.h"

namespace lanefold {
namespace detail {

template <class Stored, class Seen>
inline constexpr ElementType kElementType = {kDTypeOf<Stored>, kDTypeOf<Seen>};
template <class Stored, class Seen, size_t kCount>
inline constexpr ElementType kElementType<Several<Stored, kCount>, Several<Seen, kCount>> = {
    kDTypeOf<Stored>, kDTypeOf<Seen>, kCount};

template <class... Stored, class... Seen>
Variant describe_operands(size_t inputs, List<Stored...>, List<Seen...>) {
  return {static_cast<int>(inputs), sizeof...(Stored), {kElementType<Stored, Seen>...}};
}

template <class... Input, class Params, class Outputs, class Stored>
MapVariant variant_of(Mapping<Program<List<Input...>, Params, Outputs>, Stored> request) {
  using Traced = Program<List<Input...>, Params, Outputs>;
  return {describe_operands(sizeof...(Input), Stored{},
                            Join<List<Input...>, decltype(output_types(Traced{}))>{}),
          &cpu::map_kernel<Traced>, &cuda::compiled<decltype(request)>};
}

template <class Initial, class Step, class Merge, class Finish, class T, class... Stored>
ReduceVariant variant_of(Reduction<Initial, Step, Merge, Finish, List<T, Stored...>> request) {
  constexpr size_t kInputs = sizeof...(Stored);
  return {describe_operands(kInputs, List<T, Stored...>{},
                            Join<Repeat<Computed<T>, kInputs>, decltype(output_types(Finish{}))>{}),
          // The CPU converts outside its kernels, so the stored types must not tell them apart.
          &cpu::reduce_kernel<Reduction<Initial, Step, Merge, Finish, void>>,
          &cuda::compiled<decltype(request)>};
}

template <class Request>
auto cpu_kernels(CpuTarget target, bool root) {
  return cpu::kernels_of(Request{}, target, root);
}

template <class Initial, class Step, size_t kParams, class... Rest>
FoldVariant variant_of(Fold<Initial, Step, kParams, Rest...> request) {
  return {&cpu_kernels<decltype(request)>, &cuda::compiled<decltype(request)>};
}

template <class Term, size_t kWeights, size_t kParams, class Weights, class Plain, class... Rest>
SlopeVariant variant_of(Slope<Term, kWeights, kParams, Weights, Plain, Rest...> request) {
  return {&cpu_kernels<decltype(request)>, &cuda::compiled<decltype(request)>,
          [](bool root) { return reads_distance<Weights, Plain>(root); }};
}

template <class Rules, class Stored, size_t kParams>
MetricVariant variant_of(TracedMetric<Rules, Stored, kParams> request) {
  using Traced = decltype(request);
  using F = typename Traced::F;
  using T = Computed<Stored>;
  MetricVariant variant{describe_operands(2, Repeat<Stored, 3>{}, Repeat<T, 3>{}),
                        Traced::kPromises};
  variant.reduction = Traced::kReduction;
  variant.terms = record<typename F::Terms, T, 2 + kParams>();
  if constexpr (Traced::kIsOneFold) variant.whole = variant_of(Traced::fold());
  if constexpr (Traced::kFinishes)
    variant.finish = record<typename F::Finish, T, Traced::Sums::size() + kParams>();
  if constexpr (Traced::kPrepares) {
    variant.row_term = record<typename F::RowTerm, T, 1 + kParams>();
    variant.prepare = record<typename F::Prepare, T, 2 + kParams>();
  }
  return variant;
}

template <class Kind>
std::vector<Kind> variants_of(const auto& definition) {
  std::vector<Kind> variants;
  definition.for_each_request([&](auto request) { variants.push_back(variant_of(request)); });
  return variants;
}

}  // namespace detail

/// The operator for what `elementwise`, `reduction` or `pairwise` returned, on every CPU target.
template <DTypeSet kDTypes, class Tracer>
Operator compile(const detail::Definition<kDTypes, Tracer>& definition) {
  using Kind = typename Tracer::Kind;
  return detail::make_operator(definition.signature, detail::variants_of<Kind>(definition));
}

}  // namespace lanefold
