// The shape rules that operators of one schedule share.
#pragma once

#include "lanefold/ops/operator.h"
#include "lanefold/plan/variants.h"
#include "schedule/geometry.h"

namespace lanefold::detail {

/// The schema has made sure that there is one.
template <class Variant>
const Variant& variant_for(const std::vector<Variant>& variants, DType dtype) {
  return *std::find_if(variants.begin(), variants.end(),
                       [&](const Variant& variant) { return variant.dtype() == dtype; });
}

/// The shape to which all inputs broadcast.
Dims broadcast_inputs(const Call& call, std::span<const std::string> names);

/// An axis counted from the front. Negative ones count from the end.
int checked_axis(std::string_view op, int64_t axis, const Dims& shape);

/// A reduction of `shape`, by a call whose first attributes are axis and keepdims.
class ReducedShape {
 public:
  static std::vector<AttributeSchema> attributes();

  ReducedShape(const Call& call, const Dims& shape);

  Dims result() const;
  /// For a call whose output is known.
  ReduceGeometry geometry(const Call& call) const;

 private:
  bool reduces(int axis) const { return ((axes_ >> axis) & 1U) != 0; }

  Dims shape_;
  AxisSet axes_ = 0;
  bool keepdims_;
};

}  // namespace lanefold::detail
