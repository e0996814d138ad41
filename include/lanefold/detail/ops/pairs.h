// All pairs of one set of points within a distance, in open space or a periodic cell.
#pragma once

#include "lanefold/detail/ops/search.h"

namespace lanefold {

namespace ops {
/// (x, cell, periodic, offsets) -> (count, i, j, d, D, S), with r, half, method, capacity and
/// needs_i to needs_S. The lists have `capacity` places, which may be more or fewer than the count.
LANEFOLD_API const Operator& pairs();
}  // namespace ops

struct PairsOptions {
  double p = 2;
  bool root = true;
  std::optional<Metric> metric = std::nullopt;
  /// float64: [M, M] with a lattice vector in each row, or [M] sides. With offsets it may have a
  /// leading axis, with one for each cloud.
  OptionalInput cell = std::nullopt;
  /// bool: one flag, one for each vector, or such a row for each cloud. By default all are set.
  OptionalInput periodic = std::nullopt;
  /// Keeps one of each pair and its mirror.
  bool half = false;
  /// int64: where each packed cloud starts, and where the last ends.
  OptionalInput offsets = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
  Progress progress = nullptr;
};

/// Each list has `count` rows, or is empty if it was not asked for.
struct Pairs {
  int64_t count;
  /// int64. `i` rises.
  std::optional<Tensor> i;
  std::optional<Tensor> j;
  std::optional<Tensor> distances;
  /// x[j] - x[i] + shifts @ cell
  std::optional<Tensor> vectors;
  /// int32
  std::optional<Tensor> shifts;
};

/// `quantities` has letters of "ijdDS", for the lists in their order. Throws MemoryError, with
/// their count, if the pairs cannot fit.
LANEFOLD_API Pairs pairs(const ConstView& x, double r, std::string_view quantities = "ijd",
                         const PairsOptions& options = {});

}  // namespace lanefold
