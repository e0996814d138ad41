// One formula at one dtype, compiled for each back end: what the planners are given.
#pragma once

#include "lanefold/cpu/kernel.h"
#include "lanefold/cuda/kernel.h"

namespace lanefold::detail {

/// An element is `count` neighbouring values.
struct ElementType {
  DType stored{};
  DType computed{};
  int count = 1;

  int64_t stored_bytes() const { return int64_t{size_of(stored)} * count; }
};

struct Variant {
  int inputs = 0;
  int operands = 0;
  /// Inputs, then outputs.
  std::array<ElementType, kMaxOperands> types{};

  DType dtype() const { return types[0].stored; }
};

struct MapVariant : Variant {
  const cpu::MapKernel& (*cpu)(CpuTarget);
  const cuda::MapKernels* cuda;
};

struct ReduceVariant : Variant {
  const cpu::ReduceKernel& (*cpu)(CpuTarget);
  const cuda::ReduceKernels* cuda;
};

struct MetricVariant : Variant {
  cpu::DistanceKernels (*cpu)(CpuTarget);
  const cuda::MetricKernels* cuda;
};

}  // namespace lanefold::detail
