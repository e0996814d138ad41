// What the forward and backward tilings of the pairwise schedule share.
#pragma once

#include "backend/cpu/pairwise/job.h"

namespace lanefold::detail {

// Estimates, in cycles. They choose between layouts and thread counts, so rough ones do.
inline constexpr double kPackCycles = 1.5;  // to transpose one vector
inline constexpr double kLatencyCycles =
    2;  // for one vector of terms, with no other row to overlap
inline constexpr double kScatterCycles = 1.5;  // to move one strided element
inline constexpr double kTileCycles = 400;     // to set up a tile
inline constexpr double kResultCycles = 0.75;  // to write one distance
inline constexpr double kWeightCycles = 2;     // to read one pair's gradient and weigh it

inline double term_cycles(int cost) { return std::max(0.75, cost / 4.0); }
inline double real_of(int64_t count) { return static_cast<double>(count); }
inline double pairs_of(const PairGeometry& geometry) {
  return real_of(geometry.batch.size()) * real_of(geometry.rows.size()) *
         real_of(geometry.columns.size());
}

inline void fill_in_tools(cpu::DistanceJob& job, const Machine& machine) {
  const DType computed = compute_dtype(job.geometry.dtype);
  for (const PairOperand operand : {kRowData, kColumnData, kPairData}) {
    job.codecs[operand] =
        cpu::Codec::converting(job.geometry.stored(operand), job.geometry.dtype, machine.target);
  }
  job.scaler = cpu::Scaler(computed, machine.target);
  job.transpose = cpu::transpose_for(computed, machine.target);
}

// The elements of the compute type that fill a share of a cache.
inline int64_t elements_in(int64_t bytes, const PairGeometry& geometry) {
  return bytes / size_of(compute_dtype(geometry.dtype));
}

}  // namespace lanefold::detail
