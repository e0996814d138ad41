#include "backend/cuda/tiling.h"

#include "core/message.h"

namespace lanefold::detail {
namespace {

using cuda::kThreads;

constexpr int64_t kWarp = 32;
constexpr int64_t kMostPerThread = int64_t{cuda::kReduceRun} * cuda::kReduceRun;

double distance_along(const OperandAxes& axes, int inputs) {
  double total = 0;
  for (int i = 0; i < inputs; ++i) total += std::abs(static_cast<double>(axes.inner_strides()[i]));
  return total;
}

int64_t choose_team(const cuda::ReduceArgs& args, const Gpu& gpu) {
  constexpr int64_t kMostPartials = int64_t{4} << 20;
  const int64_t outputs = args.kept.size;
  const int64_t needed = power_of_two_from(ceil_div(busy_threads(gpu), outputs));
  // A warp's loads should be neighbours, whether it runs along one output or across many.
  int64_t team = args.team_is_adjacent
                     ? std::max(needed, kWarp)
                     : std::min(needed, kThreads / std::min(power_of_two_from(outputs), kWarp));
  team = std::min({team, power_of_two_within(args.reduced.size / 4), int64_t{kThreads}});
  const auto chunks = [&] { return ceil_div(args.reduced.size, team * kMostPerThread); };
  while (team < kThreads && chunks() > 1 && outputs * chunks() > kMostPartials) team *= 2;
  return team;
}

// Returns the number of blocks.
int64_t choose_chunks(cuda::ReduceArgs& args, const Gpu& gpu) {
  constexpr int64_t kFewestPerThread = 32;
  const int64_t team = choose_team(args, gpu);
  const int64_t values = std::max<int64_t>(args.reduced.size, 1);
  const int64_t groups = ceil_div(args.kept.size, kThreads / team);
  // Many small blocks end more evenly than a few large ones, but a second launch has its price.
  const int64_t wanted = groups * kThreads >= busy_threads(gpu)
                             ? 1
                             : ceil_div(8 * busy_threads(gpu) / kThreads, groups);
  const int64_t per_thread =
      std::clamp(ceil_div(values, team * wanted), kFewestPerThread, kMostPerThread);
  args.team = static_cast<int>(team);
  args.chunk_size = team * round_up(per_thread, cuda::kReduceRun);
  args.chunks = cuda::divisor_of(ceil_div(values, args.chunk_size));
  return groups * args.chunks.value;
}

}  // namespace

void require_kernel(std::string_view op, const cuda::Kernel& kernel) {
  if (kernel.launch == nullptr)
    fail<TypeError>(op, "this operator has no CUDA kernels, since nvcc has not compiled it");
}

LaunchSummary summary_of(const cuda::Launch& launch) {
  return {std::string(launch.name), launch.grid(), kThreads, launch.kernel.shared_bytes};
}

cuda::MapJob gpu_map(std::string_view op, const MapVariant& variant, const OperandAxes& axes,
                     const Params& params) {
  cuda::MapJob job{.kernels = *variant.cuda, .is_dense = axes.rank() == 1};
  require_kernel(op, job.kernels.dense);
  std::copy(params.begin(), params.end(), job.args.params);
  job.args.count = axes.size();
  job.args.axes = cuda::add_group(job.args.space, {}, axes);
  for (int i = 0; i < variant.operands; ++i)
    job.is_dense = job.is_dense && axes.inner_strides()[i] == variant.types[i].stored_bytes();
  return job;
}

cuda::ReduceJob gpu_reduce(std::string_view op, const ReduceVariant& variant,
                           const ReduceGeometry& geometry, const Params& params, const Gpu& gpu) {
  const cuda::ReduceKernels& kernels = *variant.cuda;
  require_kernel(op, kernels.fold);
  cuda::ReduceArgs args{};
  std::copy(params.begin(), params.end(), args.params);
  args.kept = cuda::add_group(args.space, {}, geometry.kept);
  args.reduced = cuda::add_group(args.space, args.kept, geometry.reduced);
  args.team_is_adjacent =
      geometry.kept.size() == 1 || distance_along(geometry.reduced, variant.inputs) <
                                       distance_along(geometry.kept, variant.inputs);

  cuda::ReduceJob job{.passes = {}, .states = kernels.states};
  int64_t blocks = choose_chunks(args, gpu);
  job.passes.push_back({{"fold", kernels.fold, blocks}, args});
  while (args.chunks.value > 1) {
    args.reduced.size = args.chunks.value;
    args.team_is_adjacent = true;
    blocks = choose_chunks(args, gpu);
    job.passes.push_back({{"merge", kernels.merge, blocks}, args});
  }
  return job;
}

}  // namespace lanefold::detail
