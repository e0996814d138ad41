#include "backend/cuda/moves/move_kernels.h"
#include "backend/cuda/moves/select_kernel.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached = [] {
  compiled_slab_kernels = {.triangle = kKernelOf<MoveKernel<TriangleMove>>,
                           .gather = kKernelOf<MoveKernel<GatherPoints>>,
                           .pack_bits = kKernelOf<MoveKernel<PackBits>>,
                           .add_to_points = kKernelOf<AddToPointsKernel>,
                           .select_float = kKernelOf<SelectKernel<float>>,
                           .select_double = kKernelOf<SelectKernel<double>>};
  return true;
}();

}  // namespace lanefold::detail::cuda
