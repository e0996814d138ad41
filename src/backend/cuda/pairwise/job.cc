#include "backend/cuda/pairwise/job.h"

#include "core/memory/arena.h"

namespace lanefold::detail::cuda {
namespace {

std::byte* take_values(Arena& arena, const PairArgs& args, int64_t count) {
  return arena.take<std::byte>(saturating_mul(count, size_of(compute_dtype(args.dtype))));
}

// Each of these cuts the job's buffers from the arena, and then calls `launch(Launch, args)`.

template <class Visit>
void for_each_launch(const FewJob& job, Arena& /*arena*/, Visit launch) {
  FewArgs args = job.args;
  launch(job.launch, args);
}

template <class Visit>
void for_each_launch(const TileJob& job, Arena& arena, Visit launch) {
  TileArgs args = job.args;
  args.tree = take_values(arena, args, job.launch.grid() * args.levels * job.side * job.side);
  launch(job.launch, args);
}

template <class Visit>
void for_each_launch(const ThinJob& job, Arena& arena, Visit launch) {
  const PairArgs& shared = job.passes.front().args;
  const int64_t pairs = job.segments > 1 ? job.pairs : 0;
  std::byte* const partial_sums = take_values(arena, shared, pairs * job.segments);
  std::byte* const partial_largest = take_values(arena, shared, pairs * job.segments);
  std::byte* const scales = take_values(arena, shared, pairs);
  for (ThinJob::Pass pass : job.passes) {
    pass.args.partial_sums = partial_sums;
    pass.args.partial_largest = partial_largest;
    pass.args.scales = scales;
    launch(pass.launch, pass.args);
  }
}

template <class Visit>
void for_each_launch(const GradientJob& job, Arena& arena, Visit launch) {
  GradientArgs args = job.args;
  const bool splits = args.splits.value > 1;
  const bool flags = job.kernels.general.launch != nullptr;
  args.partials = take_values(arena, args, splits ? 2 * args.splits.value * job.values() : 0);
  args.flags = flags ? arena.take<uint8_t>(args.tiles) : nullptr;
  launch(Launch{"gradient", job.kernels.terms, args.tiles}, args);
  if (flags) {
    // Nearly always this only reads the flags.
    constexpr int64_t kRepairBlocks = 1024;
    launch(Launch{"general_gradient", job.kernels.general, std::min(args.tiles, kRepairBlocks)},
           args);
  }
  if (splits) launch(Launch{"close", job.kernels.close, ceil_div(job.values(), kThreads)}, args);
}

template <class Job>
int64_t bytes_for(const Job& job) {
  Arena arena;
  for_each_launch(job, arena, [](const Launch&, const PairArgs&) {});
  return arena.used();
}

template <class Job>
void run_job(const Job& job, const PairPointers& data, std::byte* workspace, void* stream) {
  Arena arena(workspace);
  for_each_launch(job, arena, [&](const Launch& launch, auto& args) {
    std::copy(data.begin(), data.end(), args.data);
    launch(&args, stream);
  });
}

}  // namespace

int64_t workspace_bytes(const ForwardJob& job) {
  return std::visit([](const auto& chosen) { return bytes_for(chosen); }, job);
}

void run(const ForwardJob& job, const PairPointers& data, std::byte* workspace, void* stream) {
  std::visit([&](const auto& chosen) { run_job(chosen, data, workspace, stream); }, job);
}

std::vector<Launch> GradientJob::launches() const {
  std::vector<Launch> all;
  Arena arena;
  for_each_launch(*this, arena,
                  [&](const Launch& launch, const PairArgs&) { all.push_back(launch); });
  return all;
}

int64_t workspace_bytes(const GradientJob& job) { return bytes_for(job); }

void run(const GradientJob& job, const PairPointers& data, std::byte* workspace, void* stream) {
  run_job(job, job.exchanged ? PairGeometry::exchange(data) : data, workspace, stream);
}

}  // namespace lanefold::detail::cuda
