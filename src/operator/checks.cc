#include "operator/checks.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/message.h"
#include "core/tensor/overlap.h"
#include "operator/metric_family.h"
#include "schedule/search.h"

namespace lanefold::detail {
namespace {

// Beyond any memory, and small enough that sums of a few sizes or offsets cannot overflow.
constexpr int64_t kMostBytes = int64_t{1} << 60;

int64_t magnitude(int64_t stride) { return std::abs(std::max(stride, -INT64_MAX)); }

void check_size(std::string_view op, std::string_view name, const TensorSpec& spec) {
  if (saturating_mul(spec.count(), size_of(spec.dtype)) >= kMostBytes) {
    fail<MemoryError>(op, name, " of shape ", spec.shape, " is too large to address");
  }
}

// The strides of an empty tensor, and of an axis of length 1, are never taken and may be anything.
// Schedules still compute with them, so the vast ones must go.
void drop_vast_idle_strides(std::vector<OptionalSpec>& specs) {
  constexpr int64_t kVast = int64_t{1} << 40;
  for (OptionalSpec& spec : specs) {
    for (int axis = 0; spec && axis < spec->rank(); ++axis) {
      int64_t& stride = spec->byte_strides[axis];
      const int64_t extent = std::max<int64_t>(spec->shape[axis], 1);
      if (saturating_mul(magnitude(stride), extent) >= kVast && (extent == 1 || spec->count() == 0))
        stride = 0;
    }
  }
}

// An empty input's data may be null, to which not even a small offset may be added.
void drop_strides_if_empty(OptionalSpec& input) {
  if (!input || input->count() != 0) return;
  for (int axis = 0; axis < input->rank(); ++axis) input->byte_strides[axis] = 0;
}

bool is_same_tensor(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && a.device == b.device && same_layout(a, b);
}

void check_device(const Call& call, std::string_view name, Device device) {
  if (device.kind > Device::Kind::kCuda || device.index < 0)
    fail<TypeError>(call.name, name, " is on an unknown device");
  if (device != call.device()) {
    fail<TypeError>(call.name, call.schema->inputs[0].name, " and ", name,
                    " need the same device, got ", call.device(), " and ", device);
  }
}

// A misaligned access stops a CUDA device.
void check_alignment(std::string_view op, std::string_view name, const TensorSpec& spec) {
  for (int axis = 0; spec.device.is_cuda() && axis < spec.rank(); ++axis) {
    if (spec.shape[axis] > 1 && spec.byte_strides[axis] % size_of(spec.dtype) != 0) {
      fail<ValueError>(op, "on a CUDA device the strides of ", name,
                       " must be whole elements, got byte strides ", spec.byte_strides);
    }
  }
}

DTypeSet convertible_to(DType dtype) {
  DTypeSet all = kIntegers | DTypeSet{DType::kBool, dtype};
  for (const DType narrower : {DType::kFloat16, DType::kBFloat16, DType::kFloat32}) {
    if (size_of(narrower) < size_of(dtype)) all = all | DTypeSet{narrower};
  }
  return all;
}

bool is_among(DType dtype, DTypeSet allowed) {
  return static_cast<int>(dtype) < kDTypeCount && allowed.contains(dtype);
}

void check_inputs(const Schema& schema, const Call& call, std::optional<DType> converted_to) {
  if (converted_to && !is_among(*converted_to, schema.dtypes))
    fail<TypeError>(call.name, "dtype must be ", describe(schema.dtypes), ", got ", *converted_to);
  for (size_t i = 0; i < schema.inputs.size(); ++i) {
    const InputSchema& input = schema.inputs[i];
    const OptionalSpec& spec = call.inputs[i];
    if (!spec) {
      if (!input.optional) fail<ValueError>(call.name, "the input ", input.name, " is missing");
      continue;
    }
    DTypeSet allowed = input.dtype ? DTypeSet{*input.dtype} : schema.dtypes;
    if (converted_to && !input.dtype)
      allowed = input.converts ? convertible_to(*converted_to) : DTypeSet{*converted_to};
    if (!is_among(spec->dtype, allowed))
      fail<TypeError>(call.name, input.name, " must be ", describe(allowed), ", got ", spec->dtype);
    if (!converted_to && !input.dtype && spec->dtype != call.input(0).dtype) {
      fail<TypeError>(call.name, schema.inputs[0].name, " and ", input.name,
                      " need the same dtype, got ", call.input(0).dtype, " and ", spec->dtype);
    }
    check_device(call, input.name, spec->device);
    check_layout(call.name, input.name, *spec);
    check_alignment(call.name, input.name, *spec);
  }
}

// Outside a search an index's points are an ordinary tensor, as is any part or view of them. The
// tensor of sparse, changed or filtered rows only stands for them, so it cannot serve as that.
void settle_index(std::string_view op, const InputSchema& input, OptionalSpec& spec) {
  if (!spec || !spec->index) return;
  const IndexedPoints& index = *spec->index;
  const bool is_whole = is_same_tensor(*spec, index.points.spec);
  if (index.sparse && !(input.takes_sparse && is_whole))
    fail<TypeError>(op, input.name, " must be dense, got sparse rows");
  if (index.segments && !(input.takes_index && is_whole))
    fail<TypeError>(op, input.name, " cannot be an index that has changed or is filtered");
  if (!index.sparse && !(input.takes_index && is_whole)) spec->index = nullptr;
}

void check_output(std::string_view op, std::string_view name, const OptionalSpec& expected,
                  const TensorSpec& given) {
  if (!expected) fail<ValueError>(op, name, " was given, but this call does not compute it");
  if (given.dtype != expected->dtype)
    fail<TypeError>(op, name, " must be ", expected->dtype, ", got ", given.dtype);
  if (given.shape != expected->shape)
    fail<ValueError>(op, name, " must have shape ", expected->shape, ", got ", given.shape);
  check_layout(op, name, given);
  check_alignment(op, name, given);
  if (may_overlap_itself(given)) {
    fail<ValueError>(op, name, " must not overlap itself, got shape ", given.shape,
                     " with byte strides ", given.byte_strides);
  }
}

}  // namespace

std::string_view describe(AttributeSchema::Kind kind) {
  static constexpr std::string_view kKinds[] = {"true or false",
                                                "an integer",
                                                "a real number",
                                                "a number",
                                                "an integer or None",
                                                "an integer, a list of integers or None",
                                                "a metric, the name of one, or None"};
  return kKinds[static_cast<int>(kind)];
}

Value checked_value(std::string_view op, const AttributeSchema& attribute, const Value& value) {
  using Kind = AttributeSchema::Kind;
  const auto* const integer = std::get_if<int64_t>(&value);
  const bool none = std::holds_alternative<std::monostate>(value);
  if (const auto* const real = std::get_if<double>(&value);
      real != nullptr && std::abs(*real) >= 0x1p63 && attribute.kind != Kind::kReal &&
      attribute.kind != Kind::kNumber && attribute.kind != Kind::kOptionalMetric)
    fail<ValueError>(op, attribute.name, " must fit in 64 bits, got ", *real);
  switch (attribute.kind) {
    case Kind::kBool:
      if (std::holds_alternative<bool>(value)) return value;
      if (integer != nullptr && (*integer == 0 || *integer == 1)) return *integer == 1;
      break;
    case Kind::kInteger:
      if (integer != nullptr) return value;
      break;
    case Kind::kNumber:
      if (integer != nullptr || std::holds_alternative<double>(value)) return value;
      break;
    case Kind::kReal:
      if (std::holds_alternative<double>(value)) return value;
      if (integer != nullptr) return static_cast<double>(*integer);
      break;
    case Kind::kOptionalInteger:
      if (none || integer != nullptr) return value;
      break;
    case Kind::kOptionalAxes:
      if (none || std::holds_alternative<Dims>(value)) return value;
      if (integer != nullptr) return Dims{*integer};
      break;
    case Kind::kOptionalMetric:
      if (none || std::holds_alternative<Metric>(value)) return value;
      break;
  }
  static constexpr std::string_view kGiven[] = {"None",          "a bool", "an integer",
                                                "a real number", "a list", "a metric"};
  fail<TypeError>(op, attribute.name, " must be ", describe(attribute.kind), ", got ",
                  kGiven[value.index()]);
}

size_t attribute_index(const Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema.attributes, name, &AttributeSchema::name);
  if (found == schema.attributes.end())
    fail<ValueError>(schema.name, "there is no attribute '", name, "'");
  return found - schema.attributes.begin();
}

std::vector<Value> checked_attributes(const Schema& schema, Items<Attribute> given) {
  std::vector<Value> values;
  values.reserve(schema.attributes.size());
  for (const AttributeSchema& attribute : schema.attributes)
    values.push_back(attribute.default_value);
  for (const Attribute& attribute : given) {
    const size_t index = attribute_index(schema, attribute.name);
    values[index] = checked_value(schema.name, schema.attributes[index], attribute.value);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (schema.attributes[i].kind == AttributeSchema::Kind::kInteger && values[i].index() == 0)
      fail<ValueError>(schema.name, "the attribute ", schema.attributes[i].name, " is missing");
  }
  return values;
}

void check_layout(std::string_view op, std::string_view name, const TensorSpec& spec) {
  if (spec.byte_strides.size() != spec.rank()) {
    fail<ValueError>(op, name, " needs one stride for each axis of ", spec.shape, ", got ",
                     spec.byte_strides.size());
  }
  if (std::ranges::any_of(spec.shape, [](int64_t extent) { return extent < 0; })) {
    fail<ValueError>(op, "the sizes of ", name, " must be 0 or more, got ", spec.shape);
  }
  check_size(op, name, spec);
  int64_t reach = 0;
  for (int axis = 0; axis < spec.rank(); ++axis) {
    const int64_t stride = magnitude(spec.byte_strides[axis]);
    if (spec.shape[axis] > 1)
      reach = saturating_add(reach, saturating_mul(stride, spec.shape[axis] - 1));
  }
  if (reach >= kMostBytes && spec.count() != 0) {
    fail<ValueError>(op, "the byte strides of ", name,
                     " reach past any memory: ", spec.byte_strides);
  }
}

void check_host_list(std::string_view op, std::string_view name, const TensorSpec& spec,
                     DTypeSet dtypes) {
  if (!is_among(spec.dtype, dtypes) || spec.device != Device{})
    fail<TypeError>(op, name, " must be ", describe(dtypes), " and on the host, got ", spec.dtype,
                    " on ", spec.device);
  check_layout(op, name, spec);
  if (spec.rank() != 1) fail<ValueError>(op, name, " must have one axis, got shape ", spec.shape);
}

int64_t checked_choice(const Call& call, std::string_view name,
                       std::span<const std::string_view, 4> choices) {
  const int64_t number = call.attribute<int64_t>(name);
  if (number >= 0 && number < std::ssize(choices)) return number;
  fail<ValueError>(call.name, name, " must be 0 for ", choices[0], ", 1 for ", choices[1],
                   ", 2 for ", choices[2], " or 3 for ", choices[3], ", got ", number);
}

std::string describe(DTypeSet dtypes) {
  std::string text;
  for (uint32_t rest = dtypes.members; rest != 0;) {
    const auto dtype = static_cast<DType>(std::countr_zero(rest));
    rest &= rest - 1;
    if (!text.empty()) text += rest == 0 ? " or " : ", ";
    text += name_of(dtype);
  }
  return text;
}

Call check_call(const Schema& schema, Items<OptionalSpec> inputs, Items<Attribute> attributes,
                Items<OptionalSpec> outputs, std::optional<DType> converted_to) {
  if (inputs.size() > schema.inputs.size())
    fail<ValueError>(schema.name, "expected ", schema.inputs.size(), " inputs, got ",
                     inputs.size());
  if (outputs.size() > schema.outputs.size())
    fail<ValueError>(schema.name, "expected ", schema.outputs.size(), " outputs, got ",
                     outputs.size());
  Call call{.name = schema.name,
            .inputs = {inputs.begin(), inputs.end()},
            .attributes = checked_attributes(schema, attributes),
            .outputs = {},
            .schema = &schema};
  call.inputs.resize(schema.inputs.size());
  if (const MetricFamily* const metric = family_of(call); metric != nullptr && metric->counts &&
                                                          !converted_to && call.inputs[0] &&
                                                          !is_among(call.input(0).dtype, kFloats))
    converted_to = DType::kFloat64;
  check_inputs(schema, call, converted_to);
  for (size_t i = 0; i < call.inputs.size(); ++i)
    settle_index(call.name, schema.inputs[i], call.inputs[i]);
  call.dtype = converted_to.value_or(call.input(0).dtype);
  call.outputs = schema.shape_rule(call);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (OptionalSpec& inferred = call.outputs[i]) {
      check_size(schema.name, schema.outputs[i], *inferred);
      inferred->device = call.device();
    }
    if (i >= outputs.size()) continue;
    if (const OptionalSpec& given = outputs[i]) {
      check_device(call, schema.outputs[i], given->device);
      check_output(schema.name, schema.outputs[i], call.outputs[i], *given);
      call.outputs[i].emplace(*given).index = nullptr;
    }
  }
  for (OptionalSpec& input : call.inputs) drop_strides_if_empty(input);
  drop_vast_idle_strides(call.inputs);
  drop_vast_idle_strides(call.outputs);
  return call;
}

}  // namespace lanefold::detail
