#include "backend/cuda/backend.h"
#include "backend/cuda/moves/compiled.h"

namespace lanefold::detail::cuda {
namespace {

const SlabKernels& kernels = compiled_slab_kernels;

int64_t blocks_for(const auto& move) {
  return ceil_div(move.rows * lanes_for_row(move.row_length()), kThreads);
}

Launch launch_of(const TriangleMove& move, const Gpu& /*gpu*/) {
  return {"triangle", kernels.triangle, blocks_for(move)};
}
Launch launch_of(const GatherPoints& move, const Gpu& /*gpu*/) {
  return {"gather_points", kernels.gather, blocks_for(move)};
}
Launch launch_of(const PackBits& move, const Gpu& /*gpu*/) {
  return {"pack_bits", kernels.pack_bits, blocks_for(move)};
}
Launch launch_of(const AddToPoints& move, const Gpu& gpu) {
  return {"add_to_points", kernels.add_to_points,
          std::min<int64_t>(move.rows, gpu.multiprocessors)};
}
Launch launch_of(const SelectNearest& move, const Gpu& /*gpu*/) {
  return {"select", move.is_double ? kernels.select_double : kernels.select_float, move.rows};
}

}  // namespace

Planned CudaBackend::move(const Move& move) const {
  const auto plan = [&](const auto& chosen) {
    const Launch launch = launch_of(chosen, gpu_);
    require(launch.kernel);
    return planned({{{}, {}, 1, {launch.summary()}}}, [chosen, launch](const RunArgs& run) {
      auto aimed = chosen;
      aimed.aim(run);
      launch(&aimed, run.options.stream);
    });
  };
  return std::visit(plan, move);
}

}  // namespace lanefold::detail::cuda
