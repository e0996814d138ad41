// A kernel matrix times values, without the matrix.
#pragma once

#include "lanefold/detail/core/sum_method.h"
#include "lanefold/detail/ops/operator.h"

namespace lanefold {

namespace ops {
/// (x1, x2, values, optional lengthscales, lengths1, lengths2, offsets1 and offsets2) -> out, with
/// kernel, lengthscale, exclude_self and method, a SumMethod's number. values is [..., R, E].
LANEFOLD_API const Operator& kernel_matmul();
}  // namespace ops

/// Functions of r, the Euclidean length of (x1[i] - x2[j]) / lengthscale.
enum class KernelFunction : uint8_t { kGaussian, kExponential, kMatern32, kMatern52 };

struct KernelOptions {
  KernelFunction kernel = KernelFunction::kGaussian;
  double lengthscale = 1;
  /// In its place, one for each feature.
  OptionalInput lengthscales = std::nullopt;
  /// Whether row i of x1 skips row i of x2.
  bool exclude_self = false;
  Progress progress = nullptr;
  SumMethod method = SumMethod::kAuto;
  /// As in KnnOptions. A row of padding gives 0.
  std::array<OptionalInput, 2> lengths = {};
  std::array<OptionalInput, 2> offsets = {};
};

/// values [R] gives [..., P], and values [..., R, E] gives [..., P, E].
LANEFOLD_API Tensor kernel_matmul(const ConstView& x1, const ConstView& x2, const ConstView& values,
                                  const KernelOptions& options = {});

}  // namespace lanefold
