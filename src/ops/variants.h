// For built-in operators whose planning is their own.
#pragma once

#include "lanefold/define.h"

// As LANEFOLD_OPERATOR, for a function that gives the map variant of a dtype.
#ifdef LANEFOLD_DEVICE_PASS
#define LANEFOLD_MAP_VARIANTS LANEFOLD_OPERATOR
#else
#include "ops/map_variants.h"
#include "ops/schedules.h"
#define LANEFOLD_MAP_VARIANTS(function, ...)                \
  const MapVariant& function(DType dtype) {                 \
    static const auto kVariants = variants_of(__VA_ARGS__); \
    return variant_for(kVariants, dtype);                   \
  }                                                         \
  static_assert(true)
#endif
