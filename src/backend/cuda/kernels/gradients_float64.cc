#include "backend/cuda/kernels/norm_kernels.h"

namespace lanefold::detail::cuda {

[[maybe_unused]] const bool kAttached = attach_gradients<double>(Join<CommonNorms, OtherNorms>{});

}  // namespace lanefold::detail::cuda
