#include "schedule/geometry.h"

#include <vector>

namespace lanefold::detail {

OperandAxes merged_axes(const Dims& shape, AxisSet chosen, std::span<const TensorSpec> tensors,
                        size_t first_ranked) {
  struct Axis {
    int64_t extent;
    OperandOffsets strides;
    double distance;
  };
  std::vector<Axis> axes;
  for (int index = 0; index < shape.size(); ++index) {
    if (((chosen >> index) & 1U) == 0 || shape[index] == 1) continue;
    Axis& axis = axes.emplace_back(Axis{shape[index], {}, 0});
    for (size_t i = 0; i < tensors.size(); ++i) {
      axis.strides[i] = broadcast_stride(tensors[i], shape.size() - index);
      if (i >= first_ranked) axis.distance += std::abs(static_cast<double>(axis.strides[i]));
    }
  }
  std::stable_sort(axes.begin(), axes.end(),
                   [](const Axis& a, const Axis& b) { return a.distance > b.distance; });
  OperandAxes merged;
  for (const Axis& axis : axes) merged.push(axis.extent, axis.strides);
  return merged;
}

ReduceGeometry make_geometry(const Dims& shape, AxisSet reduced, std::span<const TensorSpec> inputs,
                             const TensorSpec& output) {
  std::vector<TensorSpec> tensors(inputs.begin(), inputs.end());
  tensors.push_back(output);
  return {merged_axes(shape, ~reduced, tensors, 0), merged_axes(shape, reduced, inputs, 0)};
}

void set_dtypes(PairGeometry& geometry, DType dtype, const PairSpecs& inputs) {
  geometry.dtype = dtype;
  for (const PairOperand operand : {kRowData, kColumnData, kPairData}) {
    if (inputs[operand] != nullptr && inputs[operand]->dtype != dtype)
      geometry.converted_from[operand] = inputs[operand]->dtype;
  }
}

bool distances_outgrow_gradient(const PairSpecs& specs, int64_t spare_bytes) {
  const TensorSpec& grad = *specs[kPairData];
  int64_t reach = 0;
  int64_t stored = 1;
  for (int axis = 0; axis < grad.rank(); ++axis) {
    reach += (grad.shape[axis] - 1) * std::abs(grad.byte_strides[axis]);
    stored *= grad.byte_strides[axis] != 0 ? grad.shape[axis] : 1;
  }
  stored = std::min(stored, (reach / size_of(grad.dtype)) + 1);
  return grad.count() - stored > spare_bytes / size_of(compute_dtype(gradient_dtype(specs)));
}

PairGeometry make_geometry(const PairSpecs& specs, std::optional<DType> dtype) {
  const Dims& shape = specs[kPairData]->shape;
  const auto strides = [&](const std::array<int, kPairOperands>& backs) {
    PairOffsets result{};
    for (size_t i = 0; i < specs.size(); ++i) {
      if (specs[i] != nullptr && backs[i] != 0) result[i] = broadcast_stride(*specs[i], backs[i]);
    }
    return result;
  };
  PairGeometry geometry;
  set_dtypes(geometry, dtype.value_or(specs[kRowData]->dtype), specs);
  for (int back = shape.size(); back > 2; --back) {
    PairAxes& axes = repeats_along(*specs[kColumnData], back) ? geometry.rows
                     : repeats_along(*specs[kRowData], back)  ? geometry.columns
                                                              : geometry.batch;
    axes.push(shape.from_end(back), strides({back, back, back, back, back, back}));
  }
  geometry.rows.push(shape.from_end(2), strides({2, 0, 2, 2, 2, 0}));
  geometry.columns.push(shape.from_end(1), strides({0, 2, 1, 1, 0, 2}));
  geometry.features.push(specs[kRowData]->shape.from_end(1), strides({1, 1, 0, 0, 1, 1}));
  return geometry;
}

PairGeometry against_origin(const ReduceGeometry& geometry, DType dtype) {
  PairGeometry pairs;
  pairs.dtype = dtype;
  for (int axis = 0; axis < geometry.kept.rank(); ++axis) {
    const OperandOffsets& strides = geometry.kept.strides(axis);
    pairs.rows.push(geometry.kept.extent(axis), {strides[0], 0, strides[1]});
  }
  for (int axis = 0; axis < geometry.reduced.rank(); ++axis)
    pairs.features.push(geometry.reduced.extent(axis), {geometry.reduced.strides(axis)[0]});
  return pairs;
}

}  // namespace lanefold::detail
