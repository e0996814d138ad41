#include "operator/shapes.h"

#include "core/message.h"
#include "schedule/broadcast.h"

namespace lanefold::detail {

Dims broadcast_inputs(const Call& call, std::span<const std::string> names) {
  Dims shape;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (broadcast_shapes(call.input(earlier).shape, call.input(i).shape)) continue;
      fail<ValueError>(call.name, names[earlier], " and ", names[i], " must broadcast, got ",
                       call.input(earlier).shape, " and ", call.input(i).shape);
    }
    shape = broadcast_shapes(shape, call.input(i).shape).value();
  }
  return shape;
}

int checked_axis(std::string_view op, int64_t axis, const Dims& shape) {
  if (axis < -shape.size() || axis >= shape.size())
    fail<ValueError>(op, "axis must be an axis of the shape ", shape, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + shape.size() : axis);
}

std::vector<AttributeSchema> ReducedShape::attributes() {
  using Kind = AttributeSchema::Kind;
  return {{"axis", Kind::kOptionalAxes, {}}, {"keepdims", Kind::kBool, false}};
}

ReducedShape::ReducedShape(const Call& call, const Dims& shape)
    : shape_(shape), keepdims_(call.attribute<bool>(1)) {
  if (TensorSpec(DType::kBool, shape).count() >= int64_t{1} << 60)
    fail<MemoryError>(call.name, "the broadcast shape ", shape, " is too large to address");
  const auto* const axes = std::get_if<Dims>(call.attributes.data());
  if (axes == nullptr) {
    axes_ = ~AxisSet{0};
    return;
  }
  for (const int64_t given : *axes) {
    const int axis = checked_axis(call.name, given, shape);
    if (reduces(axis)) fail<ValueError>(call.name, "axis must name each axis once, got ", *axes);
    axes_ |= 1U << axis;
  }
}

Dims ReducedShape::result() const {
  Dims shape;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    if (keepdims_ || !reduces(axis)) shape.push_back(reduces(axis) ? 1 : shape_[axis]);
  }
  return shape;
}

ReduceGeometry ReducedShape::geometry(const Call& call) const {
  const TensorSpec& output = call.output(0);
  TensorSpec aligned;
  for (int axis = 0, next = 0; axis < shape_.size(); ++axis) {
    const bool present = keepdims_ || !reduces(axis);
    aligned.shape.push_back(present ? output.shape[next] : 1);
    aligned.byte_strides.push_back(present ? output.byte_strides[next++] : 0);
  }
  std::vector<TensorSpec> inputs;
  inputs.reserve(call.inputs.size());
  for (const OptionalSpec& input : call.inputs) inputs.push_back(input.value());
  return make_geometry(shape_, axes_, inputs, aligned);
}

}  // namespace lanefold::detail
