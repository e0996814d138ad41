// All that a file needs to define operators of its own.
#pragma once

#include "lanefold/detail/core/macros.h"

// LANEFOLD_OPERATOR(function, definition) defines `const lanefold::Operator& function()`.
// When nvcc compiles the same file as well, that pass adds the operator's CUDA kernels.
#ifdef LANEFOLD_DEVICE_PASS

#include "lanefold/detail/ops/compile_cuda.h"

#define LANEFOLD_OPERATOR(function, ...)                                                   \
  [[maybe_unused]] static const bool LANEFOLD_UNIQUE_NAME(kLanefoldKernels, __COUNTER__) = \
      ::lanefold::detail::cuda::attach_all(__VA_ARGS__)

#else

#include "lanefold/detail/ops/compile.h"
#include "lanefold/lanefold.h"

#define LANEFOLD_OPERATOR(function, ...)                                                   \
  const ::lanefold::Operator& function() {                                                 \
    return ::lanefold::detail::made_once([] { return ::lanefold::compile(__VA_ARGS__); }); \
  }                                                                                        \
  static_assert(true)

#endif
