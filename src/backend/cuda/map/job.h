#pragma once

#include "backend/cuda/launch.h"
#include "schedule/operand_geometry.h"

namespace lanefold::detail::cuda {

struct MapJob {
  MapKernels kernels;
  StridedMapArgs args{};
  /// The dense kernel also needs aligned data, which only a run can tell.
  bool is_dense = false;

  Launch launch(bool dense) const {
    const int64_t elements = dense ? kernels.dense_elements : kernels.strided_elements;
    return {dense ? "dense_map" : "strided_map", dense ? kernels.dense : kernels.strided,
            ceil_div(args.count, elements * kThreads)};
  }
};

inline void run(const MapJob& job, const OperandPointers& data, void* stream) {
  StridedMapArgs args = job.args;
  std::copy(data.begin(), data.end(), args.data);
  const bool aligned = std::all_of(data.begin(), data.end(), [](const std::byte* first) {
    return reinterpret_cast<uintptr_t>(first) % 16 == 0;
  });
  job.launch(job.is_dense && aligned)(&args, stream);
}

}  // namespace lanefold::detail::cuda
