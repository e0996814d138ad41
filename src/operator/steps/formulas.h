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

// casts.cc
const MapVariant& to_float16_variant(DType dtype);
const MapVariant& to_bfloat16_variant(DType dtype);
const MapVariant& to_float32_variant(DType dtype);
const MapVariant& to_float64_variant(DType dtype);
/// From the byte of a bool to 0 or 1.
const MapVariant& truth_variant(DType dtype);

// sum.cc
inline constexpr DTypeSet kSumsMayOverflow = {DType::kBFloat16, DType::kFloat32, DType::kFloat64};
const ReduceVariant& plain_sum_variant(DType dtype);
const ReduceVariant& wide_sum_variant(DType dtype);

// slab_steps.cc
const MapVariant& spread_nan_variant(DType dtype);
const MapVariant& fill_variant(DType dtype);
const MapVariant& multiply_variant(DType dtype);
const MapVariant& add_compensated_variant(DType dtype);
const MapVariant& corrected_variant(DType dtype);
const MapVariant& reopen_variant(DType dtype);
const MapVariant& add_short_low_variant(DType dtype);
const MapVariant& corrected_short_low_variant(DType dtype);
const MapVariant& reopen_short_low_variant(DType dtype);

// softmin.cc
const ReduceVariant& least_cost_variant(DType dtype);
const ReduceVariant& weight_sum_variant(DType dtype);
const MapVariant& excess_variant(DType dtype);
const MapVariant& merge_slab_variant(DType dtype);
const MapVariant& softmin_result_variant(DType dtype);
const MapVariant& row_share_variant(DType dtype);
const MapVariant& choose_far_variant(DType dtype);
const MapVariant& incoming_variant(DType dtype);
const MapVariant& biased_incoming_variant(DType dtype);

// derivatives.cc and hypot_share.cc: for the PyTorch front end.
const Operator& slope_sum();
const Operator& curvature_sum();
const Operator& hypot_share();

}  // namespace lanefold::detail
