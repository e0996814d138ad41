// Work with no arithmetic, on any device.
#pragma once

#include "lanefold/detail/ops/operator.h"
#include "schedule/backend.h"

namespace lanefold::detail {

/// The dtype whose copy kernel serves `dtype`.
DType same_size(DType dtype);

/// For a call with nothing to compute: it sets every output element, if there is any, to zero.
Planned plan_zeros(const Call& call);

/// For work on a device that no plan describes.
std::unique_ptr<const Backend> backend_for(std::string_view op, Device device,
                                           const Machine& machine = this_machine());

/// Copies between tensors of one shape, dtype and device.
Plan plan_copy(const TensorSpec& from, const TensorSpec& to);

}  // namespace lanefold::detail
