// From tensors to the merged axes that a schedule walks, on any back end.
#pragma once

#include <span>

#include "core/operand_geometry.h"
#include "core/pair_geometry.h"
#include "lanefold/core/tensor.h"

namespace lanefold::detail {

/// One bit for each axis of a shape.
using AxisSet = uint32_t;

/// The `chosen` axes of `shape`, to which the tensors broadcast. They are ordered by the strides of
/// the tensors from `first_ranked` on, so that the innermost axis is the nearest in memory.
OperandAxes merged_axes(const Dims& shape, AxisSet chosen, std::span<const TensorSpec> tensors,
                        size_t first_ranked);

/// `output` has the reduced axes, at length 1.
ReduceGeometry make_geometry(const Dims& shape, AxisSet reduced, std::span<const TensorSpec> inputs,
                             const TensorSpec& output);

/// Null where a call has no such tensor. x1, x2 and the pair data are always there.
using PairSpecs = std::array<const TensorSpec*, kPairOperands>;

PairGeometry make_geometry(const PairSpecs& specs);

/// A reduction of one input, as the distances from its kept positions to one point.
PairGeometry against_origin(const ReduceGeometry& geometry, DType dtype);

}  // namespace lanefold::detail
