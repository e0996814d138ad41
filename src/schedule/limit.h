// The largest distance that a search keeps. The host and CUDA run the same code.
#pragma once

#include "lanefold/detail/core/dtype.h"
#include "lanefold/detail/expr/scalar.h"
#include "schedule/row_moves.h"

namespace lanefold::detail {

/// One value of a float dtype, for reads that are too few to need a kernel.
LANEFOLD_INLINE double read_real(const std::byte* from, DType dtype) {
  if (dtype == DType::kFloat64) return read_at<double>(from);
  if (dtype == DType::kFloat32) return read_at<float>(from);
  const uint32_t bits = read_at<uint16_t>(from);
  if (dtype == DType::kBFloat16) return scalar::reinterpret<float>(bits << 16);
  const bool is_special = (bits & 0x7C00U) == 0x7C00U;
  const uint32_t moved = ((bits & 0x8000U) << 16) | ((bits & 0x7FFFU) << 13);
  return double{scalar::reinterpret<float>(moved | (is_special ? 0x7F800000U : 0))} * 0x1p112;
}

/// The largest distance of the compute type that is within `limit`, once both are rounded to
/// `dtype`.
LANEFOLD_INLINE double largest_kept(double limit, DType dtype) {
  if (dtype == DType::kFloat64) return limit;
  if (dtype == DType::kFloat32 || std::isinf(limit)) return static_cast<float>(limit);
  const bool is_half = dtype == DType::kFloat16;
  const auto step_at = [&](double value) {
    const int exponent = std::ilogb(value);
    const int least = is_half ? -14 : -126;
    return std::ldexp(is_half ? 0x1p-10 : 0x1p-7, exponent > least ? exponent : least);
  };
  const auto rounded = [&](double value) {
    return std::rint(value / step_at(value)) * step_at(value);
  };
  const double largest = is_half ? 0x1.ffcp15 : 0x1.fep127;
  const double stored = rounded(std::fmin(std::fmax(limit, -largest), largest));
  // The next value is a smaller step away above a negative power of two.
  const double midpoint = stored + (step_at(std::nextafter(stored, HUGE_VAL)) / 2);
  return rounded(midpoint) == stored ? midpoint
                                     : nextafterf(static_cast<float>(midpoint), -INFINITY);
}

/// For a row with a radius of its own, within the limit of all. An unchecked NaN keeps nothing.
LANEFOLD_INLINE double limit_of_row(const std::byte* radius, DType dtype, double limit) {
  const double own = read_real(radius, dtype);
  // No distance is -0, which would come before 0.
  return std::isnan(own) ? -HUGE_VAL : std::fmin(largest_kept(own, dtype) + 0.0, limit);
}

}  // namespace lanefold::detail
