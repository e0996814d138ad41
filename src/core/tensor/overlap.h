#pragma once

#include "lanefold/detail/core/tensor.h"

namespace lanefold::detail {

/// Whether each element lies as far from the first in both. Strides that are never taken may
/// differ.
inline bool same_layout(const TensorSpec& a, const TensorSpec& b) {
  if (a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank() && a.count() != 0; ++axis) {
    if (a.shape[axis] > 1 && a.byte_strides[axis] != b.byte_strides[axis]) return false;
  }
  return true;
}

/// False only if no byte is in both tensors.
bool may_overlap(const void* a, const TensorSpec& a_spec, const void* b, const TensorSpec& b_spec);

/// False only if no two elements share a byte.
bool may_overlap_itself(const TensorSpec& spec);

}  // namespace lanefold::detail
