#pragma once

#include <optional>

#include "lanefold/core/tensor.h"

namespace lanefold::detail {

/// By NumPy's rule. Empty if the shapes do not broadcast.
inline std::optional<Dims> broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int back = 1; back <= shorter.size(); ++back) {
    int64_t& extent = result[result.size() - back];
    const int64_t other = shorter.from_end(back);
    if (extent == 1) extent = other;
    if (other != 1 && other != extent) return std::nullopt;
  }
  return result;
}

/// Whether a tensor repeats along the axis `back` places from the end of a broadcast shape.
inline bool repeats_along(const TensorSpec& spec, int back) {
  return back > spec.rank() || spec.shape.from_end(back) == 1;
}

inline int64_t broadcast_stride(const TensorSpec& spec, int back) {
  return repeats_along(spec, back) ? 0 : spec.byte_strides.from_end(back);
}

}  // namespace lanefold::detail
