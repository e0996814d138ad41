#include "lanefold/lanefold.h"
#include "metrics/metric.h"
#include "operator/clouds.h"

namespace lanefold {
namespace {

using detail::attributes_from;
using detail::with_clouds;

template <class T>
Value value_or_none(const std::optional<T>& value) {
  return value ? Value(*value) : Value();
}

PairGradients both_gradients(const Operator& op, Items<OptionalInput> inputs, const auto& options) {
  const auto results = op(inputs, attributes_from(options, {{"needs_x1", options.needs_x1},
                                                            {"needs_x2", options.needs_x2}}));
  return {results[0], results[1]};
}

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): programs link to these signatures.
Tensor cdist(const ConstView& x1, const ConstView& x2, NormOptions options) {
  return ops::cdist()({x1, x2}, attributes_from(options))[0].value();
}

PairGradients cdist_backward(const ConstView& grad, const ConstView& x1, const ConstView& x2,
                             const CdistBackwardOptions& options) {
  return both_gradients(ops::cdist_backward(), {grad, x1, x2, options.dist}, options);
}

Tensor pdist(const ConstView& x, NormOptions options) {
  return ops::pdist()({x}, attributes_from(options))[0].value();
}

Tensor pdist_backward(const ConstView& grad, const ConstView& x, NormOptions options) {
  return ops::pdist_backward()({grad, x}, attributes_from(options))[0].value();
}

PairGradients knn_backward(const ConstView& grad, const ConstView& x1, const ConstView& x2,
                           const ConstView& index, KnnBackwardOptions options) {
  return both_gradients(ops::knn_backward(), {grad, x1, x2, index}, options);
}
// NOLINTEND(performance-unnecessary-value-param)

PairGradients radius_backward(const ConstView& grad, const ConstView& x1, const ConstView& x2,
                              const ConstView& index, const ConstView& starts,
                              const KnnBackwardOptions& options) {
  return both_gradients(ops::radius_backward(), {grad, x1, x2, index, starts}, options);
}

Tensor softmin(const ConstView& x1, const ConstView& x2, const SoftminOptions& options) {
  return ops::softmin()(with_clouds({x1, x2, options.bias}, options),
                        attributes_from(options, {{"temperature", options.temperature}}),
                        {.progress = options.progress})[0]
      .value();
}

SoftminGradients softmin_backward(const ConstView& grad, const ConstView& x1, const ConstView& x2,
                                  const SoftminOptions& options) {
  const auto results =
      ops::softmin_backward()(with_clouds({grad, x1, x2, options.bias}, options),
                              attributes_from(options, {{"temperature", options.temperature},
                                                        {"needs_x1", options.needs_x1},
                                                        {"needs_x2", options.needs_x2},
                                                        {"needs_bias", options.needs_bias}}),
                              {.progress = options.progress});
  return {results[0], results[1], results[2]};
}

Tensor hypot(const ConstView& x1, const ConstView& x2) { return ops::hypot()({x1, x2})[0].value(); }

Tensor abs(const ConstView& x) { return ops::abs()({x})[0].value(); }

Tensor neg(const ConstView& x) { return ops::neg()({x})[0].value(); }

Tensor cross(const ConstView& x1, const ConstView& x2, std::optional<int64_t> axis) {
  return ops::cross()({x1, x2}, {{"axis", value_or_none(axis)}})[0].value();
}

Tensor sum(const ConstView& x, const SumOptions& options) {
  return ops::sum()({x}, {{"axis", value_or_none(options.axis)}, {"keepdims", options.keepdims}})[0]
      .value();
}

Tensor vector_norm(const ConstView& x, const VectorNormOptions& options) {
  return ops::vector_norm()({x}, {{"p", options.p},
                                  {"axis", value_or_none(options.axis)},
                                  {"keepdims", options.keepdims}})[0]
      .value();
}

}  // namespace lanefold
