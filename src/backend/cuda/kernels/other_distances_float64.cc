#include "backend/cuda/kernels/norm_kernels.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached =
    attach_distances<double>(OtherNorms{}) && attach_distances<double>(List<L0Norm>{});

}  // namespace lanefold::detail::cuda
