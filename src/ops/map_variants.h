// What the files in formulas/ give to planners of their own.
#pragma once

#include "lanefold/plan/variants.h"

namespace lanefold::detail {

/// Six inputs and three outputs, one for each component.
const MapVariant& cross_of_components(DType dtype);
/// For real dtypes, where each vector's components are neighbours.
const MapVariant& cross_of_vectors(DType dtype);

/// For unsigned integers. The copy also takes complex128.
const MapVariant& copy_variant(DType dtype);
const MapVariant& zero_variant(DType dtype);

}  // namespace lanefold::detail
