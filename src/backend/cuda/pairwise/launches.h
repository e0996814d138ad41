// What the two directions of the pairwise schedule share.
#pragma once

#include "backend/cuda/backend.h"

namespace lanefold::detail::cuda {

/// Of the 256 MiB that a call may take, beside the size of its tensors.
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

/// `launches(arena, launch)` cuts its buffers from the arena, and calls `launch(Launch, args)` for
/// each kernel. Planning calls it with no memory, to learn the workspace and the summary.
template <class Launches, class Pointers>
Planned plan_launches(Outline outline, Launches launches, Pointers pointers) {
  Arena sizing;
  launches(sizing, [&](const Launch& launch, const PairArgs& /*args*/) {
    outline.summary.launches.push_back(launch.summary());
  });
  outline.workspace_bytes = sizing.used();
  return planned(std::move(outline), [=](const RunArgs& run) {
    Arena arena(run.workspace);
    launches(arena, [&](const Launch& launch, auto args) {
      std::ranges::copy(pointers(run), args.data);
      launch(&args, run.options.stream);
    });
  });
}

}  // namespace lanefold::detail::cuda
