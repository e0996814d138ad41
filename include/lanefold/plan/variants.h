// One formula at one dtype, compiled for each back end: what the planners are given.
#pragma once

#include <functional>
#include <memory>
#include <vector>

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
  /// What the contexts of its kernels point into, if they were made at run time.
  std::shared_ptr<const void> owner = nullptr;

  DType dtype() const { return types[0].stored; }
};

struct MapVariant : Variant {
  std::function<const cpu::MapKernel&(CpuTarget)> cpu;
  const cuda::MapKernels* cuda;
};

struct ReduceVariant : Variant {
  std::function<const cpu::ReduceKernel&(CpuTarget)> cpu;
  const cuda::ReduceKernels* cuda;
};

template <class Kind>
struct VariantList {
  std::vector<Kind> all;

  /// The one whose first input has this dtype. The schema has made sure that there is one.
  const Kind& operator[](DType dtype) const {
    return *std::ranges::find(all, dtype, &Variant::dtype);
  }
};
using MapVariants = VariantList<MapVariant>;
using ReduceVariants = VariantList<ReduceVariant>;

struct FoldVariant {
  std::function<cpu::DistanceKernels(CpuTarget, bool root)> cpu;
  const cuda::MetricKernels* cuda;
};

struct SlopeVariant {
  std::function<cpu::GradientKernels(CpuTarget, bool root)> cpu;
  const cuda::GradientKernels* cuda;
  bool (*reads_distance)(bool root);
};

/// What a metric tells schedules and searches. The defaults promise nothing.
struct Promises {
  /// Exchanging the two rows keeps the bits.
  bool symmetric = false;
  /// The distance is the sum's root of this degree, so a search can compare sums.
  double root_degree = 0;
  /// Scaling both rows by c scales the distance by c to this power.
  double scale_degree = 0;
  /// It depends on |x - y| alone, so a pair's term for its column is that for its row, negated.
  bool of_differences = false;
  /// Tiny points may be scaled up as they are read: either their sums would all be flagged, or the
  /// sum is proportional to the points.
  bool lifts_tiny_points = false;
  /// Its Rescaling divides by a power of two near the largest difference, not by that itself.
  bool scales_by_power_of_two = false;
};

/// The kernels of a metric made from MetricRules. A list is empty where it has no such part.
struct MetricVariant : Variant {
  Promises promises;
  /// The one sum with its finish.
  std::vector<FoldVariant> whole = {};
  /// Each sum alone, and (sums...) -> distance.
  std::vector<FoldVariant> sums = {};
  std::vector<MapVariant> finish = {};
  /// A row's own sum, and (x, row sum) -> prepared x.
  std::vector<FoldVariant> row_sum = {};
  std::vector<MapVariant> prepare = {};

  /// (g, sums...) -> the incoming gradient of each sum, which its slopes then take.
  std::vector<MapVariant> finish_backward = {};
  std::vector<SlopeVariant> slopes_in_x = {};
  std::vector<SlopeVariant> slopes_in_y = {};
  /// From the gradient g of a prepared row: (g, x, row sum) -> that of the row sum, and
  /// (g, that, x, row sum) -> that of x.
  std::vector<ReduceVariant> row_sum_backward = {};
  std::vector<MapVariant> prepare_backward = {};
};

}  // namespace lanefold::detail
