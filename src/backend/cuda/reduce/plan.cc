#include "backend/cuda/backend.h"

namespace lanefold::detail::cuda {
namespace {

constexpr int64_t kMostPerThread = int64_t{kReduceRun} * kReduceRun;

double distance_along(const OperandAxes& axes, int inputs) {
  double total = 0;
  for (int i = 0; i < inputs; ++i) total += std::abs(static_cast<double>(axes.inner_strides()[i]));
  return total;
}

int64_t choose_team(const ReduceArgs& args, const Gpu& gpu) {
  constexpr int64_t kMostPartials = int64_t{4} << 20;
  const int64_t outputs = args.kept.size;
  const int64_t needed = power_of_two_from(ceil_div(busy_threads(gpu), outputs));
  // A warp's loads should be neighbours, whether it runs along one output or across many.
  int64_t team =
      args.team_is_adjacent
          ? std::max<int64_t>(needed, kWarp)
          : std::min(needed, kThreads / std::min<int64_t>(power_of_two_from(outputs), kWarp));
  team = std::min({team, power_of_two_within(args.reduced.size / 4), int64_t{kThreads}});
  const auto chunks = [&] { return ceil_div(args.reduced.size, team * kMostPerThread); };
  while (team < kThreads && chunks() > 1 && outputs * chunks() > kMostPartials) team *= 2;
  return team;
}

// Returns the number of blocks.
int64_t choose_chunks(ReduceArgs& args, const Gpu& gpu) {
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
  args.chunk_size = team * round_up(per_thread, kReduceRun);
  args.chunks = divisor_of(ceil_div(values, args.chunk_size));
  return groups * args.chunks.value;
}

}  // namespace

Planned CudaBackend::reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                            const Params& params, const ReduceVariant* careful) const {
  // The host cannot see whether a sum overflowed without waiting for it.
  const ReduceKernels& kernels = *(careful != nullptr ? careful : &variant)->cuda;
  require(kernels.fold);
  ReduceArgs args{};
  std::ranges::copy(params, args.params);
  args.kept = add_group(args.space, {}, geometry.kept);
  args.reduced = add_group(args.space, args.kept, geometry.reduced);
  args.team_is_adjacent =
      geometry.kept.size() == 1 || distance_along(geometry.reduced, variant.inputs) <
                                       distance_along(geometry.kept, variant.inputs);

  // The first pass folds the inputs, and each later one the partial states of the one before.
  const Launch fold{"fold", kernels.fold, choose_chunks(args, gpu_)};
  const auto launches = [=, gpu = gpu_, owner = variant.owner](Arena& arena, auto launch) {
    ReduceArgs given = args;
    for (Launch pass = fold;; pass = {"merge", kernels.merge, choose_chunks(given, gpu)}) {
      if (given.chunks.value == 1) return launch(pass, given);
      for (int i = 0; i < kernels.states; ++i)
        given.partials[i] = bytes_of(arena.take<int64_t>(given.kept.size * given.chunks.value));
      launch(pass, given);
      std::ranges::copy(given.partials, given.earlier);
      given.reduced.size = given.chunks.value;
      given.team_is_adjacent = true;
    }
  };
  PlanSummary summary{.kernel = args.team_is_adjacent ? "reduce_along" : "reduce_across",
                      .tiles = {{"threads_per_output", args.team}, {"chunks", args.chunks.value}},
                      .evaluator = variant.evaluator};
  return plan_launches({std::move(summary)}, launches, operand_pointers<>);
}

}  // namespace lanefold::detail::cuda
