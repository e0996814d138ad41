#include "backend/cuda/search/kernels.h"
#include "backend/cuda/moves/move_kernels.h"
#include "backend/cuda/sampling/kernels.h"

namespace lanefold::detail::cuda {

template <class... Body>
bool attach_slab_kernels() {
  ((slab_kernel<Body> = kKernelOf<Body>), ...);
  return true;
}

[[maybe_unused]] const bool kAttached = attach_slab_kernels<
    MoveKernel<WriteWords>, MoveKernel<TriangleMove>, MoveKernel<GatherPoints>,
    MoveKernel<PackBits>, MoveKernel<FindOwners>, MoveKernel<FillSkipped>, MoveKernel<KeepLeast>,
    MoveKernel<AddToPoints>, MoveKernel<OpenLists>, ScatterKernel, SelectKernel<float>,
    SelectKernel<double>, MergeListsKernel<float>, MergeListsKernel<double>, SortListsKernel<float>,
    SortListsKernel<double>, CopyByFeatureKernel<float>, CopyByFeatureKernel<double>,
    CheckTablesKernel, RunningTotalsKernel, MoveKernel<OpenSamples>, LowerKeysKernel<float>,
    LowerKeysKernel<double>, CopySampleKernel<float>, CopySampleKernel<double>>();

}  // namespace lanefold::detail::cuda
