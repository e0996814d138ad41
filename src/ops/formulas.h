// What the files in formulas/ give to planners and front ends, beside the public operators.
#pragma once

#include "lanefold/ops/operator.h"
#include "lanefold/plan/variants.h"

namespace lanefold::detail {

inline constexpr DTypeSet kHalves = {DType::kFloat16, DType::kBFloat16};

// cross.cc
/// Six inputs and three outputs, one for each component.
const MapVariant& cross_of_components(DType dtype);
/// For real dtypes, where each vector's components are neighbours.
const MapVariant& cross_of_vectors(DType dtype);

// moves.cc: for unsigned integers. The copy also takes complex128.
const MapVariant& copy_variant(DType dtype);
const MapVariant& zero_variant(DType dtype);

// slab_steps.cc
const MapVariant& widen_variant(DType dtype);
const MapVariant& to_float16_variant(DType dtype);
const MapVariant& to_bfloat16_variant(DType dtype);
const MapVariant& fill_variant(DType dtype);
const MapVariant& multiply_variant(DType dtype);
const MapVariant& add_compensated_variant(DType dtype);
const MapVariant& corrected_variant(DType dtype);
const MapVariant& reopen_variant(DType dtype);
const MapVariant& add_short_low_variant(DType dtype);
const MapVariant& corrected_short_low_variant(DType dtype);
const MapVariant& reopen_short_low_variant(DType dtype);
const ReduceVariant& sum_variant(DType dtype);

// softmin.cc
const ReduceVariant& least_cost_variant(DType dtype);
const ReduceVariant& weight_sum_variant(DType dtype);
const MapVariant& merge_slab_variant(DType dtype);
const MapVariant& softmin_result_variant(DType dtype);
const MapVariant& softmin_incoming_variant(DType dtype);

// derivatives.cc: for the PyTorch front end.
const Operator& slope_sum();
const Operator& curvature_sum();

}  // namespace lanefold::detail
