// Distances that are reduced as they are computed, so that their matrix never exists.
#pragma once

#include <cmath>

#include "lanefold/detail/core/search_method.h"
#include "lanefold/detail/core/sum_method.h"
#include "lanefold/detail/ops/cdist.h"

namespace lanefold {

// The attributes of each start with p and root, and end with metric.
namespace ops {
/// (x) -> out.
LANEFOLD_API const Operator& pdist();
/// (grad, x) -> grad_x.
LANEFOLD_API const Operator& pdist_backward();
/// (x1, x2) -> (dist, index), with k and exclude_self.
LANEFOLD_API const Operator& knn();
/// (grad, x1, x2, index) -> (grad_x1, grad_x2), with needs_x1 and needs_x2.
LANEFOLD_API const Operator& knn_backward();
/// (x1, x2, optional bias, lengths1, lengths2, offsets1 and offsets2) -> out, with temperature,
/// exclude_self and method, a SumMethod's number.
LANEFOLD_API const Operator& softmin();
/// (grad, and the inputs of softmin) -> (grad_x1, grad_x2, grad_bias), with temperature, needs_x1,
/// needs_x2, needs_bias, exclude_self and method.
LANEFOLD_API const Operator& softmin_backward();
}  // namespace ops

/// The distances of the pairs i < j of the rows of x [..., N, M], ordered by i and then j.
LANEFOLD_API Tensor pdist(const ConstView& x, NormOptions options = {});
LANEFOLD_API Tensor pdist_backward(const ConstView& grad, const ConstView& x,
                                   NormOptions options = {});

struct KnnOptions {
  double p = 2;
  bool root = true;
  /// Whether row i of x1 skips row i of x2.
  bool exclude_self = false;
  Progress progress = nullptr;
  std::optional<Metric> metric = std::nullopt;
  /// With this, lengths or offsets, k may exceed the points. A slot with no neighbour holds
  /// infinity and -1.
  double max_distance = HUGE_VAL;
  SearchMethod method = SearchMethod::kAuto;
  /// For padded clouds: the rows of x1 and of x2 that count, as int64 in the batch's shape.
  std::array<OptionalInput, 2> lengths = {};
  /// For packed clouds: where each starts in x1 and in x2, and where the last ends, as int64.
  std::array<OptionalInput, 2> offsets = {};
  /// The rows of x2 that may be found: a bool for each, or their numbers as int64. k may exceed
  /// them.
  OptionalInput allowed = std::nullopt;
};

/// Both are [..., P, k], nearest first. Ties go to the lower index, and NaN goes last.
struct Neighbours {
  Tensor dist;
  /// int64.
  Tensor index;
};

LANEFOLD_API Neighbours knn(const ConstView& x1, const ConstView& x2, int64_t k,
                            const KnnOptions& options = {});

struct KnnBackwardOptions {
  double p = 2;
  bool root = true;
  bool needs_x1 = true;
  bool needs_x2 = true;
  std::optional<Metric> metric = std::nullopt;
};

/// The gradients of `sum(grad * dist)`, through the pairs that `index` names.
LANEFOLD_API PairGradients knn_backward(const ConstView& grad, const ConstView& x1,
                                        const ConstView& x2, const ConstView& index,
                                        KnnBackwardOptions options = {});

struct SoftminOptions {
  double p = 2;
  bool root = true;
  double temperature = 1;
  /// [..., R]. Minus infinity masks a point.
  OptionalInput bias = std::nullopt;
  Progress progress = nullptr;
  // For the backward call.
  bool needs_x1 = true;
  bool needs_x2 = true;
  bool needs_bias = true;
  // For softmin and softmin_backward.
  std::optional<Metric> metric = std::nullopt;
  /// Whether row i of x1 skips row i of x2.
  bool exclude_self = false;
  SumMethod method = SumMethod::kAuto;
  /// As in KnnOptions. A row of padding gives infinity, and no gradient.
  std::array<OptionalInput, 2> lengths = {};
  std::array<OptionalInput, 2> offsets = {};
};

/// -t log(sum over j of exp((bias[j] - distance[i, j]) / t)), shaped [..., P].
LANEFOLD_API Tensor softmin(const ConstView& x1, const ConstView& x2,
                            const SoftminOptions& options = {});

struct SoftminGradients {
  std::optional<Tensor> x1;
  std::optional<Tensor> x2;
  std::optional<Tensor> bias;
};

LANEFOLD_API SoftminGradients softmin_backward(const ConstView& grad, const ConstView& x1,
                                               const ConstView& x2,
                                               const SoftminOptions& options = {});

}  // namespace lanefold
