#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold {

namespace ops {
/// (x) -> out, with the attributes axis and keepdims.
LANEFOLD_API const Operator& sum();
/// (x) -> out, with the attributes axis, keepdims and p.
LANEFOLD_API const Operator& vector_norm();
}  // namespace ops

struct SumOptions {
  /// The axes to reduce, such as `Dims{0, -1}`. By default, all.
  std::optional<Dims> axis = std::nullopt;
  bool keepdims = false;
};

/// Integers are summed and returned in 64 bits.
LANEFOLD_API Tensor sum(const ConstView& x, const SumOptions& options = {});

struct VectorNormOptions {
  double p = 2;
  std::optional<Dims> axis = std::nullopt;
  bool keepdims = false;
};

/// The p-norm distance from the origin.
LANEFOLD_API Tensor vector_norm(const ConstView& x, const VectorNormOptions& options = {});

}  // namespace lanefold
