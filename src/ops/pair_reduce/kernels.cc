// The functions of kernel_matmul, as formulas.
#include <numbers>

#include "metrics/engine/recipe.h"
#include "ops/pair_reduce/pair_reduce.h"

namespace lanefold::detail {
namespace {

using graph::quick_exp2;
using graph::with_slope;

// A power of two that keeps the squares of differences in range. Multiplying by it is exact.
Term unit_for(Term scale) { return where(scale < 0x1p-24 || scale > 1, inverse_scale(scale), 1); }

// `factor` times r^2. Points are subtracted before any rounding, so no offset costs them digits.
Term scaled_square(Term u, Term v, Term scale, Term column_scale, double factor) {
  if (scale.graph()[scale.id()].has(graph::kFeatures)) {
    const Term scaled = (u - v) * (1 / scale);
    return dot(scaled, scaled) * factor;
  }
  const Term ratio = 1 / (scale * unit_for(scale));
  return squared_distance(u * unit_for(scale), v * unit_for(column_scale)) *
         (ratio * ratio * factor);
}

}  // namespace

// The Matern kernels state their slopes in r^2, since the chain rule through the root would cancel.
Term kernel_entry(KernelFunction kernel, Term u, Term v, Term scale, Term column_scale) {
  constexpr double kFactors[] = {-std::numbers::log2e / 2, 1, 3, 5};
  const Term square = scaled_square(u, v, scale, column_scale, kFactors[static_cast<int>(kernel)]);
  if (kernel == KernelFunction::kGaussian) return quick_exp2(square);
  const Term a = derived_as(sqrt(square), where(square > 0, sqrt(square), 0));
  const Term decay = quick_exp2(a * -std::numbers::log2e);
  if (kernel == KernelFunction::kExponential) return decay;
  const Term matern32 = with_slope(times(1 + a, decay), square, -0.5 * decay);
  if (kernel == KernelFunction::kMatern32) return matern32;
  return with_slope(times(mul_add(square, 1.0 / 3, 1 + a), decay), square, matern32 * (-1.0 / 6));
}

}  // namespace lanefold::detail
