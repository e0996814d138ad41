#include "backend/cuda/kernels/norm_kernels.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached =
    attach_distances<float>(OtherNorms{}) && attach_distances<float>(List<L0Norm>{});

}  // namespace lanefold::detail::cuda
