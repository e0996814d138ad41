#include "backend/cuda/kernels/norm_kernels.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached = attach_distances<double>(CommonNorms{});

}  // namespace lanefold::detail::cuda
