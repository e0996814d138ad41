// Precompiled for generated source. That source sees the same small standard library as under
// NVRTC, which also compiles much faster than the host's. This file adds what NVRTC has built in.
#include <stddef.h>
#include <string.h>

#include <initializer_list>

#define LANEFOLD_MATH_FUNCTION(name)              \
  template <class T, class... Rest>               \
  T name(T first, Rest... rest) {                 \
    if constexpr (sizeof(T) == sizeof(float))     \
      return __builtin_##name##f(first, rest...); \
    else                                          \
      return __builtin_##name(first, rest...);    \
  }
LANEFOLD_MATH_FUNCTION(cos)
LANEFOLD_MATH_FUNCTION(fabs)
LANEFOLD_MATH_FUNCTION(fma)
LANEFOLD_MATH_FUNCTION(fmod)
LANEFOLD_MATH_FUNCTION(sin)
LANEFOLD_MATH_FUNCTION(sqrt)
LANEFOLD_MATH_FUNCTION(tan)

#include "backend/cuda/runtime/standard.cuh"
// Here the kernel is a shared library, which must export its entry point.
#undef visibility

#include "thread.h"
// The kernels' headers need thread.h first.
#include "lanefold/detail/cuda/generated.h"
