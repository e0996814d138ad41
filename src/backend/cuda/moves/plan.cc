#include "backend/cuda/backend.h"
#include "backend/cuda/moves/compiled.h"

namespace lanefold::detail::cuda {
namespace {

const SlabKernels& kernels = compiled_slab_kernels;

Launch launch_of(const TriangleMove& move, const Gpu& /*gpu*/) {
  return {"triangle", kernels.triangle, blocks_for(move)};
}
Launch launch_of(const GatherPoints& move, const Gpu& /*gpu*/) {
  return {"gather_points", kernels.gather, blocks_for(move)};
}
Launch launch_of(const PackBits& move, const Gpu& /*gpu*/) {
  return {"pack_bits", kernels.pack_bits, blocks_for(move)};
}
Launch launch_of(const FindOwners& move, const Gpu& /*gpu*/) {
  return {"find_owners", kernels.find_owners, blocks_for(move)};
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
  return std::visit([&](const auto& chosen) { return step(launch_of(chosen, gpu_), chosen); },
                    move);
}

}  // namespace lanefold::detail::cuda
