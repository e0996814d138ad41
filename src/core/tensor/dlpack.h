#pragma once

#include <dlpack/dlpack.h>

#include "lanefold/detail/core/tensor.h"

namespace lanefold::detail {

/// Errors speak of the argument `name` of `op`.
TensorSpec spec_of(const DLTensor& tensor, std::string_view op, std::string_view name);

inline void* data_of(const DLTensor& tensor) {
  return tensor.data != nullptr ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset
                                : nullptr;
}

DLDataType to_dlpack(DType dtype);

}  // namespace lanefold::detail
