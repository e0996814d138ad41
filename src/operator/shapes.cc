#include "operator/shapes.h"

#include "core/message.h"
#include "operator/metric_family.h"
#include "schedule/geometry.h"

namespace lanefold::detail {
namespace {

bool holds(AxisSet axes, int axis) { return ((axes >> axis) & 1U) != 0; }

AxisSet reduced_axes(const Call& call, const Dims& shape) {
  if (TensorSpec(DType::kBool, shape).count() >= int64_t{1} << 60)
    fail<MemoryError>(call.name, "the broadcast shape ", shape, " is too large to address");
  const auto* const listed = std::get_if<Dims>(&call.value("axis"));
  if (listed == nullptr) return ~AxisSet{0};
  AxisSet axes = 0;
  for (const int64_t given : *listed) {
    const int axis = checked_axis(call.name, given, shape);
    if (holds(axes, axis))
      fail<ValueError>(call.name, "axis must name each axis once, got ", *listed);
    axes |= 1U << axis;
  }
  return axes;
}

Dims after_reducing(const Call& call, const Dims& shape) {
  const AxisSet axes = reduced_axes(call, shape);
  const bool keepdims = call.attribute<bool>("keepdims");
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (keepdims || !holds(axes, axis)) result.push_back(holds(axes, axis) ? 1 : shape[axis]);
  }
  return result;
}

int64_t core_length(const Call& call, char letter) {
  if (letter == 'C') return core_length(call, 'N') * (core_length(call, 'N') - 1) / 2;
  if (letter == 'T') return call.attribute<int64_t>("total");
  if (letter == 'S')
    return saturating_add(
        saturating_mul(TensorSpec(call.dtype, batch_shape(call)).count(), core_length(call, 'P')),
        1);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::string& core = call.schema->inputs[i].core;
    if (const size_t place = core.find(letter); place != std::string::npos)
      return call.input(i).shape.from_end(static_cast<int>(core.size() - place));
  }
  return call.attribute<int64_t>({&letter, 1});
}

OptionalSpec gradient_of(const Call& call, const std::string& input) {
  const Schema& schema = *call.schema;
  const auto flag = std::ranges::find(schema.attributes, "needs_" + input, &AttributeSchema::name);
  const OptionalSpec& spec =
      call.inputs[std::ranges::find(schema.inputs, input, &InputSchema::name) -
                  schema.inputs.begin()];
  if (!spec || (flag != schema.attributes.end() && !call.attribute<bool>(flag->name)))
    return std::nullopt;
  return TensorSpec(call.dtype, spec->shape);
}

}  // namespace

Dims batch_shape(const Call& call, size_t count) {
  const std::vector<InputSchema>& inputs = call.schema->inputs;
  const auto batch_of = [&](size_t i) {
    return call.inputs[i]
               ? call.input(i).shape.without_last(static_cast<int>(inputs[i].core.size()))
               : Dims{};
  };
  Dims shape;
  for (size_t i = 0; i < std::min(count, inputs.size()); ++i) {
    if (!call.inputs[i]) continue;
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (broadcast_shapes(batch_of(earlier), batch_of(i))) continue;
      fail<ValueError>(call.name, inputs[earlier].name, " and ", inputs[i].name,
                       " must broadcast, got ", batch_of(earlier), " and ", batch_of(i));
    }
    shape = broadcast_shapes(shape, batch_of(i)).value();
  }
  return shape;
}

std::vector<OptionalSpec> outputs_from_axes(const Call& call) {
  constexpr std::string_view kGradient = "grad_";
  const Schema& schema = *call.schema;
  std::vector<OptionalSpec> outputs(schema.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (schema.outputs[i] == kParameterGradient) {
      const MetricFamily* const metric = family_of(call);
      outputs[i].emplace(compute_dtype(call.dtype),
                         Dims{metric != nullptr ? metric->parameter_count : 0});
      continue;
    }
    if (schema.outputs[i].starts_with(kGradient)) {
      outputs[i] = gradient_of(call, schema.outputs[i].substr(kGradient.size()));
      continue;
    }
    Dims shape = batch_shape(call);
    if (schema.reduces != Schema::Reduces::kNothing) shape = after_reducing(call, shape);
    const std::string core = i < schema.output_cores.size() ? schema.output_cores[i] : "";
    if (core == "S" || core == "T") shape = {};
    for (const char letter : core) shape.push_back(core_length(call, letter));
    outputs[i].emplace(schema.output_dtype ? schema.output_dtype(call.dtype, i) : call.dtype,
                       shape);
  }
  return outputs;
}

int checked_axis(std::string_view op, int64_t axis, const Dims& shape) {
  if (axis < -shape.size() || axis >= shape.size())
    fail<ValueError>(op, "axis must be an axis of the shape ", shape, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + shape.size() : axis);
}

std::vector<AttributeSchema> reduction_attributes(Items<AttributeSchema> others) {
  using Kind = AttributeSchema::Kind;
  std::vector<AttributeSchema> all = {{"axis", Kind::kOptionalAxes, {}},
                                      {"keepdims", Kind::kBool, false}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

ReduceGeometry reduce_geometry(const Call& call) {
  const Dims shape = batch_shape(call);
  const AxisSet axes = reduced_axes(call, shape);
  const bool keepdims = call.attribute<bool>("keepdims");
  const TensorSpec& output = call.output(0);
  TensorSpec aligned;
  for (int axis = 0, next = 0; axis < shape.size(); ++axis) {
    const bool present = keepdims || !holds(axes, axis);
    aligned.shape.push_back(present ? output.shape[next] : 1);
    aligned.byte_strides.push_back(present ? output.byte_strides[next++] : 0);
  }
  std::vector<TensorSpec> inputs;
  inputs.reserve(call.inputs.size());
  for (const OptionalSpec& input : call.inputs) inputs.push_back(input.value());
  return make_geometry(shape, axes, inputs, aligned);
}

}  // namespace lanefold::detail
