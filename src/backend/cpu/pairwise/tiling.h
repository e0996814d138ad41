// Tile sizes and threads for the pairwise schedule, from the shape and the machine's facts.
#pragma once

#include "backend/cpu/backend.h"
#include "backend/cpu/pairwise/job.h"

namespace lanefold::detail::cpu {

// Estimates, in cycles. They choose between layouts and thread counts, so rough ones do.
inline constexpr double kPackCycles = 1.5;  // to transpose one vector
inline constexpr double kLatencyCycles =
    2;  // for one vector of terms, with no other row to overlap
inline constexpr double kScatterCycles = 1.5;  // to move one strided element
inline constexpr double kTileCycles = 400;     // to set up a tile
inline constexpr double kResultCycles = 0.75;  // to write one distance
inline constexpr double kWeightCycles = 2;     // to read one pair's gradient and weigh it

inline double term_cycles(int cost) { return std::max(0.75, cost / 4.0); }
inline double pairs_of(const PairGeometry& geometry) {
  return real_of(geometry.batch.size()) * real_of(geometry.rows.size()) *
         real_of(geometry.columns.size());
}

inline DistanceJob job_for(const BoundMetric& metric, const Machine& machine) {
  DistanceJob job;
  job.kernels = metric.fold->cpu(machine.target, metric.root);
  job.params = metric.params;
  job.promises = metric.promises;
  return job;
}

inline void fill_in_tools(DistanceJob& job, const Machine& machine) {
  const DType computed = compute_dtype(job.geometry.dtype);
  for (const PairOperand operand : {kRowData, kColumnData, kPairData}) {
    job.codecs[operand] =
        Codec::converting(job.geometry.stored(operand), job.geometry.dtype, machine.target);
  }
  job.scaler = Scaler(computed, machine.target);
  job.transpose = transpose_for(computed, machine.target);
}

// The elements of the compute type that fill a share of a cache.
inline int64_t elements_in(int64_t bytes, const PairGeometry& geometry) {
  return bytes / size_of(compute_dtype(geometry.dtype));
}

template <class Job>
struct Tiled {
  Job job;
  /// The job's rows are those of x2.
  bool exchanged = false;

  void run(const PairPointers& data, std::byte* workspace) const {
    cpu::run(job, exchanged ? PairGeometry::exchange(data) : data, workspace);
  }
};

Tiled<ForwardJob> tile_forward(const PairGeometry& geometry, const BoundMetric& metric,
                               DType result, const Machine& machine);

/// For searches and `condensed`, which need each tile to be rows of x1 against rows of x2.
ForwardJob tile_outer(const PairGeometry& geometry, const BoundMetric& metric,
                      const Machine& machine);

/// `job` comes with its kernels and needs. All that decides the order of a sum follows from the
/// shape and the target, never from the threads or the strides.
Tiled<BackwardJob> tile_backward(const PairGeometry& original, BackwardJob job,
                                 const Machine& machine);

}  // namespace lanefold::detail::cpu
