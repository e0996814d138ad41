// What the two directions of the pairwise schedule share.
#pragma once

#include "backend/cuda/backend.h"

namespace lanefold::detail::cuda {

/// The kernels' share of the 256 MiB of scratch memory that a call may take beyond its tensors.
inline constexpr int64_t kScratchBytes = int64_t{96} << 20;

template <class Args>
Args args_for(const PairGeometry& geometry, DType distances, const BoundMetric& metric) {
  Args args{};
  args.batch = add_group(args.space, {}, geometry.batch);
  args.rows = add_group(args.space, args.batch, geometry.rows);
  args.columns = add_group(args.space, args.rows, geometry.columns);
  args.features = add_group(args.space, args.columns, geometry.features);
  args.dtype = geometry.dtype;
  args.distance_dtype = distances;
  args.root = metric.root;
  std::ranges::copy(metric.params, args.params);
  return args;
}

inline std::byte* take_values(Arena& arena, const PairArgs& args, int64_t count) {
  return arena.take<std::byte>(saturating_mul(count, size_of(compute_dtype(args.dtype))));
}

}  // namespace lanefold::detail::cuda
