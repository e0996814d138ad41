// Tile sizes and threads for the pairwise schedule, from the shape and the machine's facts.
#pragma once

#include "backend/cpu/pairwise/job.h"
#include "lanefold/plan/plan.h"
#include "schedule/geometry.h"

namespace lanefold::detail {

template <class Job>
struct Tiled {
  Job job;
  /// The job's rows are those of x2.
  bool exchanged = false;

  void run(const PairPointers& data, std::byte* workspace) const {
    cpu::run(job, exchanged ? PairGeometry::exchange(data) : data, workspace);
  }
};

Tiled<cpu::ForwardJob> tile_forward(const PairGeometry& geometry,
                                    const cpu::DistanceKernels& kernels, DType result,
                                    const Machine& machine);

/// For epilogues, which need each tile to be rows of x1 against rows of x2.
cpu::ForwardJob tile_outer(const PairGeometry& geometry, const cpu::DistanceKernels& kernels,
                           const Machine& machine);

/// `job` comes with its kernels and needs. All that decides the order of a sum follows from the
/// shape and the target, never from the threads or the strides.
Tiled<cpu::BackwardJob> tile_backward(const PairGeometry& original, cpu::BackwardJob job,
                                      const Machine& machine);

}  // namespace lanefold::detail
