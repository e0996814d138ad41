// The shapes that follow from a schema.
#pragma once

#include "lanefold/detail/ops/operator.h"
#include "schedule/geometry.h"

namespace lanefold::detail {

/// The output for the parameters of the call's metric, in the compute type.
inline constexpr std::string_view kParameterGradient = "grad_parameters";

/// The shape to which the batch axes of the first `count` inputs broadcast, by default of all.
Dims batch_shape(const Call& call, size_t count = SIZE_MAX);

/// From the batch shape and the core axes, as Schema describes.
std::vector<OptionalSpec> outputs_from_axes(const Call& call);

/// An axis counted from the front. Negative ones count from the end.
int checked_axis(std::string_view op, int64_t axis, const Dims& shape);

/// axis and keepdims, and then the others.
std::vector<AttributeSchema> reduction_attributes(Items<AttributeSchema> others = {});

/// For a call with those attributes, whose output is known.
ReduceGeometry reduce_geometry(const Call& call);

}  // namespace lanefold::detail
