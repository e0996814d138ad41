#include "backend/cuda/search/kernels.h"
#include "backend/cuda/moves/move_kernels.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached = [] {
  compiled_slab_kernels = {.write_words = kKernelOf<MoveKernel<WriteWords>>,
                           .triangle = kKernelOf<MoveKernel<TriangleMove>>,
                           .gather = kKernelOf<MoveKernel<GatherPoints>>,
                           .pack_bits = kKernelOf<MoveKernel<PackBits>>,
                           .find_owners = kKernelOf<MoveKernel<FindOwners>>,
                           .fill_diagonal = kKernelOf<MoveKernel<FillDiagonal>>,
                           .add_to_point = kKernelOf<MoveKernel<AddToPoints>>,
                           .scatter_sums = kKernelOf<ScatterKernel>,
                           .select_float = kKernelOf<SelectKernel<float>>,
                           .select_double = kKernelOf<SelectKernel<double>>,
                           .check_tables = kKernelOf<CheckTablesKernel>,
                           .open_lists = kKernelOf<MoveKernel<OpenLists>>,
                           .merge_float = kKernelOf<MergeListsKernel<float>>,
                           .merge_double = kKernelOf<MergeListsKernel<double>>,
                           .running_totals = kKernelOf<RunningTotalsKernel>};
  return true;
}();

}  // namespace lanefold::detail::cuda
