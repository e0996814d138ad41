// One formula at one dtype, compiled for each back end: what the planners are given.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lanefold/detail/cpu/kernel.h"
#include "lanefold/detail/cuda/kernel.h"
#include "lanefold/detail/expr/record.h"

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
  /// As in PlanSummary.
  const char* evaluator = "compiled";

  DType dtype() const { return types[0].stored; }
};

struct MapVariant : Variant {
  std::function<const cpu::MapKernel&(CpuTarget)> cpu;
  const cuda::MapKernels* cuda;
  /// For a formula that is made at run time: the same, with these `singles` if it can have them.
  std::function<MapVariant(uint32_t)> with_singles = nullptr;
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

/// A metric made from MetricRules.
struct MetricVariant : Variant {
  Promises promises;
  /// For a metric of one sum that prepares nothing: that sum with its finish.
  std::optional<FoldVariant> whole = std::nullopt;
  /// kSum, kLargest, kSmallest, or kNone for any other reducer.
  Opcode reduction = Opcode::kNone;
  /// The rules, each of which is empty if it was not given.
  Code terms = {}, finish = {}, row_term = {}, prepare = {};
};

}  // namespace lanefold::detail
