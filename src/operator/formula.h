// For the library's own files of formulas. The build hands each file that includes this header to
// every back end's compiler, so those files hold nothing else.
#pragma once

#include "lanefold/define.h"

// LANEFOLD_BUILT_IN is LANEFOLD_OPERATOR with a place in the registry. LANEFOLD_KERNELS defines a
// function that gives a definition's variants, for a planner to choose from.
#ifdef LANEFOLD_DEVICE_PASS
#define LANEFOLD_BUILT_IN(listing, function, ...) LANEFOLD_OPERATOR(function, __VA_ARGS__)
#define LANEFOLD_KERNELS(Kind, function, ...) LANEFOLD_OPERATOR(function, __VA_ARGS__)
#else
#include "operator/registry.h"
#define LANEFOLD_BUILT_IN(listing, function, ...) \
  LANEFOLD_OPERATOR(function, __VA_ARGS__);       \
  LANEFOLD_REGISTER(listing, function)
#define LANEFOLD_KERNELS(Kind, function, ...)                                           \
  const VariantList<Kind>& function() {                                                 \
    return made_once([] { return VariantList<Kind>{variants_of<Kind>(__VA_ARGS__)}; }); \
  }                                                                                     \
  static_assert(true)
#endif

namespace lanefold::detail {

inline constexpr DTypeSet kHalves = {DType::kFloat16, DType::kBFloat16};
inline constexpr DTypeSet kComputed = {DType::kFloat32, DType::kFloat64};

// Definitions with no names, for the steps of a planner.
template <class Formula, size_t kInputs, size_t kParams = 0, DTypeSet kDTypes = kComputed>
using Mapped = Definition<kDTypes, MapTracer<Formula, kInputs, kParams>>;
template <class Formula, class Reducer, size_t kInputs, size_t kParams = 0,
          DTypeSet kDTypes = kComputed>
using Reduced = Definition<kDTypes, ReduceTracer<Formula, Reducer, kInputs, kParams>>;

}  // namespace lanefold::detail
