// The kernels of the small steps that planners share. Operands and parameters are in brackets.
#pragma once

#include "lanefold/detail/plan/variants.h"

namespace lanefold::detail {

// For unsigned integers, which stand for every dtype of their size. `copy` also takes complex128.
const MapVariants& copy();
const MapVariants& zero();

const MapVariants& to_float16();
const MapVariants& to_bfloat16();
const MapVariants& to_float32();
const MapVariants& to_float64();
/// From a 64-bit integer to what `to_float64` takes from it.
const MapVariants& rest_beyond_float64();
/// (x; limit) -> infinity if any float64 reaches the limit in magnitude, else 0.
const ReduceVariants& any_reaches();
/// From the byte of a bool to 0 or 1.
const MapVariants& truth();

// For compute types.
/// (unread; value)
const MapVariants& filled();
/// (x; factor)
const MapVariants& multiplied();
const MapVariants& added();
/// (x, mark) -> x, or NaN where the mark is.
const MapVariants& nan_where_marked();
const ReduceVariants& summed();

// For totals, by the dtype of the low part, which may be bfloat16 beside a high part of float32.
/// (low, high, value) -> (high, low)
const MapVariants& total_plus();
/// (low, high; factor) -> the result.
const MapVariants& total_closed();
/// (unread low, result) -> (high, low) of a total that is ready for a retry.
const MapVariants& total_reopened();

}  // namespace lanefold::detail
