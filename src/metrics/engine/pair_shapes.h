#pragma once

#include "core/message.h"
#include "lanefold/detail/ops/operator.h"
#include "schedule/geometry.h"

namespace lanefold::detail {

inline void require_rows(std::string_view op, std::string_view name, const Dims& shape) {
  if (shape.size() >= 2) return;
  fail<ValueError>(op, name, " needs at least 2 dimensions, got shape ", shape, "; use ", name,
                   ".reshape(1, -1) for one point as a row, or ", name,
                   ".reshape(-1, 1) for a column of points with one feature");
}

/// [..., P, M] and [..., R, M] give [..., P, R].
inline Dims pair_shape(std::string_view op, const Dims& x1, const Dims& x2) {
  require_rows(op, "x1", x1);
  require_rows(op, "x2", x2);
  if (x1.from_end(1) != x2.from_end(1)) {
    fail<ValueError>(op, "x1 and x2 need the same last dimension, got ", x1, " and ", x2);
  }
  const std::optional<Dims> shape = broadcast_shapes(x1.without_last(2), x2.without_last(2));
  if (!shape)
    fail<ValueError>(op, "the batch dimensions of x1 and x2 must broadcast, got ", x1, " and ", x2);
  return appended(*shape, {x1.from_end(2), x2.from_end(2)});
}

/// For the call's inputs from `x1` on.
inline Dims pair_shape(const Call& call, size_t x1) {
  return pair_shape(call.name, call.input(x1).shape, call.input(x1 + 1).shape);
}

/// For calls whose result is smaller than the matrix, so that its size is not checked otherwise.
inline Dims countable_pairs(std::string_view op, const Dims& shape) {
  if (TensorSpec(DType::kBool, shape).count() >= int64_t{1} << 60)
    fail<MemoryError>(op, "the pairs of shape ", shape, " are too many to count");
  return shape;
}

inline Dims countable_pair_shape(std::string_view op, const Dims& x1, const Dims& x2) {
  return countable_pairs(op, pair_shape(op, x1, x2));
}

/// `shape` is that of the pairs.
inline void require_square_to_exclude_self(const Call& call, const Dims& shape, size_t x1 = 0) {
  if (call.attribute<bool>("exclude_self") && shape.from_end(2) != shape.from_end(1)) {
    fail<ValueError>(call.name, "exclude_self needs as many rows in x1 as in x2, got ",
                     call.input(x1).shape, " and ", call.input(x1 + 1).shape);
  }
}

inline void require_shape(std::string_view op, std::string_view name, const TensorSpec& spec,
                          const Dims& shape) {
  if (spec.shape != shape)
    fail<ValueError>(op, name, " must have the result's shape ", shape, ", got ", spec.shape);
}

}  // namespace lanefold::detail
