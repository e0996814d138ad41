// For the files in formulas/ whose kernels serve planners of the library's own.
#pragma once

#include "lanefold/define.h"

// As LANEFOLD_OPERATOR, for a function that gives the variant of a dtype.
#ifdef LANEFOLD_DEVICE_PASS
#define LANEFOLD_VARIANTS(Kind, function, ...) LANEFOLD_OPERATOR(function, __VA_ARGS__)
#else
#include "operator/shapes.h"
#include "operator/steps/formulas.h"
#define LANEFOLD_VARIANTS(Kind, function, ...)                                     \
  const Kind& function(DType dtype) {                                              \
    return variant_for(made_once([] { return variants_of(__VA_ARGS__); }), dtype); \
  }                                                                                \
  static_assert(true)
#endif

#define LANEFOLD_MAP_VARIANTS(...) LANEFOLD_VARIANTS(MapVariant, __VA_ARGS__)
#define LANEFOLD_REDUCE_VARIANTS(...) LANEFOLD_VARIANTS(ReduceVariant, __VA_ARGS__)

namespace lanefold::detail {
inline constexpr DTypeSet kComputed = {DType::kFloat32, DType::kFloat64};
}
