// A list of all pairs of one set of points within a distance, as a back end is given it.
#pragma once

#include "schedule/kept_pairs.h"
#include "schedule/planned.h"

namespace lanefold::detail {

struct PairList {
  enum Input : uint8_t { kPoints, kCell, kPeriodic, kOffsets };
  enum Output : uint8_t { kCount, kRows, kColumns, kDistances, kVectors, kShifts };

  /// A search for the operator to plan. Its inputs are x1, x2, no lengths, and both offsets.
  struct Among {
    std::array<OptionalSpec, 6> inputs;
    double r;
    bool exclude_self;
  };

  std::vector<OptionalSpec> inputs;
  std::vector<OptionalSpec> outputs;
  DType dtype;
  double r;
  /// The largest distance of the compute type that is within r.
  double limit;
  bool half;
  /// Plans a search that fills the run's KeptPairs.
  std::function<Planned(const Among&, const Consumer::Demand&)> plan_keeping;
  /// Plans one that writes an int64 count for each row.
  std::function<Planned(const Among&)> plan_counts;

  const TensorSpec& points() const { return inputs[kPoints].value(); }
  int64_t rows() const { return points().shape[0]; }
  int64_t features() const { return points().shape[1]; }
  int64_t clouds() const { return inputs[kOffsets] ? inputs[kOffsets].value().count() - 1 : 1; }
  bool has_cell() const { return inputs[kCell].has_value(); }
};

}  // namespace lanefold::detail
