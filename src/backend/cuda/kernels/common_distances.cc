#include "backend/cuda/kernels/norm_kernels.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached = attach_distances<float>(CommonNorms{});

}  // namespace lanefold::detail::cuda
