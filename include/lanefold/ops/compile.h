// Turns a definition into an Operator, compiling its CPU kernels on the way.
#pragma once

#include "lanefold/cpu/dispatch.h"
#include "lanefold/ops/make_operator.h"

namespace lanefold {
namespace detail {

template <class Stored, class Seen>
inline constexpr ElementType kElementType = {kDTypeOf<Stored>, kDTypeOf<Seen>};
template <class Stored, class Seen, size_t kCount>
inline constexpr ElementType kElementType<Several<Stored, kCount>, Several<Seen, kCount>> = {
    kDTypeOf<Stored>, kDTypeOf<Seen>, kCount};

template <class... Stored, class... Seen>
constexpr Variant describe_operands(size_t inputs, List<Stored...>, List<Seen...>) {
  return {static_cast<int>(inputs), sizeof...(Stored), {kElementType<Stored, Seen>...}};
}

template <class T, class... Input, class Params, class Outputs, class Stored>
MapVariant variant_of(Mapping<Program<List<Input...>, Params, Outputs>, Stored> request) {
  using Traced = Program<List<Input...>, Params, Outputs>;
  return {describe_operands(sizeof...(Input), Stored{},
                            Join<List<Input...>, decltype(output_types(Traced{}))>{}),
          &cpu::map_kernel<Traced>, &cuda::compiled<decltype(request)>};
}

template <class T, class Initial, class Step, class Merge, class Finish, class... Stored>
ReduceVariant variant_of(Reduction<Initial, Step, Merge, Finish, List<Stored...>> request) {
  constexpr size_t kInputs = sizeof...(Stored) - 1;
  return {describe_operands(kInputs, List<Stored...>{},
                            Join<Repeat<Computed<T>, kInputs>, decltype(output_types(Finish{}))>{}),
          // The CPU converts outside its kernels, so the stored types must not tell them apart.
          &cpu::reduce_kernel<Reduction<Initial, Step, Merge, Finish, void>>,
          &cuda::compiled<decltype(request)>};
}

template <class T, class Initial, class Step, size_t kParams, class Merge, class Finish>
MetricVariant variant_of(Metric<Initial, Step, kParams, Merge, Finish> request) {
  const auto kernels = [](CpuTarget target) {
    cpu::DistanceKernels result;
    result.fold = {cpu::fold_kernel<Step, kParams, false, Merge>(target)};
    result.fold.initial.real = value_of(Initial{});
    result.finish = {cpu::map_kernel<Finish>(target)};
    return result;
  };
  return {describe_operands(2, Repeat<T, 3>{}, Repeat<Computed<T>, 3>{}), kernels,
          &cuda::compiled<decltype(request)>};
}

template <class Tracer>
struct VariantFor {
  using Type = MapVariant;
};
template <class Formula, class Reducer, size_t kInputs, size_t kParams>
struct VariantFor<ReduceTracer<Formula, Reducer, kInputs, kParams>> {
  using Type = ReduceVariant;
};
template <class Formula, class Reducer, size_t kParams>
struct VariantFor<PairTracer<Formula, Reducer, kParams>> {
  using Type = MetricVariant;
};

template <DTypeSet kDTypes, class Tracer>
auto variants_of(const Definition<kDTypes, Tracer>& definition) {
  std::vector<typename VariantFor<Tracer>::Type> variants;
  definition.for_each_request(
      [&]<class T>(auto request, T) { variants.push_back(variant_of<T>(request)); });
  return variants;
}

}  // namespace detail

/// The operator for what `elementwise`, `reduction` or `pairwise` returned, on every CPU target.
template <DTypeSet kDTypes, class Tracer>
Operator compile(const detail::Definition<kDTypes, Tracer>& definition) {
  return detail::make_operator(definition.signature, detail::variants_of(definition));
}

}  // namespace lanefold
