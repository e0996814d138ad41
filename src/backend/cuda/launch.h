// What the CUDA schedules share on the host.
#pragma once

#include <string_view>

#include "backend/cuda/runtime/runtime.h"
#include "core/tensor/axes.h"
#include "lanefold/detail/cuda/kernel.h"
#include "schedule/planned.h"

namespace lanefold::detail::cuda {

/// Kernels loop over their work, so a grid of any size covers it.
inline constexpr int64_t kMostBlocks = (int64_t{1} << 31) - 1;

/// The gate of this thread's launches. CudaBackend::guard sets it.
inline constinit thread_local Gate current_gate;

struct Launch {
  std::string_view name;
  Kernel kernel;
  int64_t blocks = 0;

  int64_t grid() const { return std::min(blocks, kMostBlocks); }
  LaunchSummary summary() const {
    return {std::string(name), grid(), kThreads, kernel.shared_bytes};
  }
  void operator()(const void* args, void* stream) const {
    gpu::check(kernel.launch(grid(), args, current_gate, stream, kernel.context), name);
  }
};

/// `launches(arena, launch)` cuts its buffers from the arena, and calls `launch(Launch, args)` for
/// each kernel. Planning calls it with no memory, to learn the workspace and the summary.
/// `pointers(run)` gives each kernel's `data`.
template <class Launches, class Pointers>
Planned plan_launches(Outline outline, const Launches& launches, Pointers pointers) {
  Arena sizing;
  launches(sizing, [&](const Launch& launch, const auto& /*args*/) {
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

/// The threads that keep a device's memory busy.
inline int64_t busy_threads(const Gpu& gpu) { return int64_t{gpu.multiprocessors} * 2048; }

inline Divisor divisor_of(int64_t value) {
  __extension__ using Wide = unsigned __int128;
  const auto d = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const int shift = ceil_log2(value);
  return {value, static_cast<uint64_t>((((Wide{1} << shift) - d) << 64) / d) + 1, shift};
}

/// Writes `axes` into a space, after the group `previous`.
template <size_t N>
AxisGroup add_group(Space<N>& space, const AxisGroup& previous, const Axes<N>& axes) {
  for (int axis = 0; axis < axes.rank(); ++axis) {
    space.extents[previous.end + axis] = divisor_of(axes.extent(axis));
    std::copy_n(axes.strides(axis).begin(), N, space.strides[previous.end + axis]);
  }
  return {previous.end, previous.end + axes.rank(), axes.size()};
}

}  // namespace lanefold::detail::cuda
