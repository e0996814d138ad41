// The schemas and planners of operators that were made from a definition.
#include <cmath>

#include "operator/built_in.h"

namespace lanefold::detail {
namespace {

Param param_of(const Call& call, std::string_view name, const Value& value) {
  const auto* const integer = std::get_if<int64_t>(&value);
  Param param{integer != nullptr ? static_cast<double>(*integer) : std::get<double>(value)};
  const DType dtype = call.input(0).dtype;
  if (!kIntegers.contains(dtype)) return param;
  const bool whole =
      integer != nullptr || (param.real == std::trunc(param.real) && std::abs(param.real) < 0x1p63);
  if (whole) param.integer = integer != nullptr ? *integer : static_cast<int64_t>(param.real);
  const bool is_signed = kSignedIntegers.contains(dtype);
  const int64_t beyond = param.integer >> std::min((8 * size_of(dtype)) - (is_signed ? 1 : 0), 63);
  if (!whole || !(beyond == 0 || (is_signed && beyond == -1)))
    fail<ValueError>(call.name, name, " must be a value of ", dtype, ", got ", param.real);
  return param;
}

}  // namespace

Params params_of(const Call& call) {
  Params values{};
  for (size_t i = 0, count = 0; i < call.attributes.size(); ++i) {
    const AttributeSchema& attribute = call.schema->attributes[i];
    if (attribute.kind == AttributeSchema::Kind::kNumber)
      values[count++] = param_of(call, attribute.name, call.attributes[i]);
  }
  return values;
}

Schema schema_of(const Signature& signature, const std::vector<Variant>& variants,
                 std::vector<AttributeSchema> attributes) {
  Schema schema;
  schema.name = signature.name;
  for (size_t i = 0; i < signature.input_count; ++i) schema.inputs.push_back({signature.inputs[i]});
  const int outputs = variants[0].operands - variants[0].inputs;
  for (int i = 0; i < outputs; ++i) schema.outputs.push_back(outputs == 1 ? "out" : join("out", i));
  schema.attributes = std::move(attributes);
  for (const auto& [name, value] :
       std::span(signature.parameters).first(signature.parameter_count)) {
    if (std::ranges::count(schema.attributes, name, &AttributeSchema::name) != 0)
      fail<ValueError>(schema.name, "there is already an attribute '", name, "'");
    schema.attributes.push_back({name, AttributeSchema::Kind::kNumber, value});
  }
  for (const Variant& variant : variants) {
    if (variant.operands != variants[0].operands)
      fail<ValueError>(schema.name, "the formula must have as many outputs for every dtype");
    schema.dtypes = schema.dtypes | DTypeSet{variant.dtype()};
  }
  schema.output_dtype = [list = VariantList<Variant>{variants}](DType dtype, size_t output) {
    return list[dtype].types[list[dtype].inputs + output].stored;
  };
  return schema;
}

Operator built_in(const char* name, Schema schema, std::function<Planned(const Call&)> plan) {
  schema.name = name;
  return {std::move(schema),
          [plan = std::move(plan)](const Call& call, const Machine& /*machine*/) {
            return plan(call);
          }};
}

Operator built_in(const char* name, Schema schema, std::function<void(const Call&)> check,
                  std::function<Planned(const Call&)> plan) {
  schema.shape_rule = [check = std::move(check)](const Call& call) {
    if (check) check(call);
    return outputs_from_axes(call);
  };
  return built_in(name, std::move(schema), [plan = std::move(plan)](const Call& call) {
    const auto is_empty = [](const OptionalSpec& spec) { return !spec || spec->count() == 0; };
    return std::ranges::all_of(call.outputs, is_empty) ? plan_zeros(call) : plan(call);
  });
}

Planned plan_map(const Call& call, const MapVariant& variant, const Params& params) {
  std::vector<TensorSpec> operands;
  for (const auto* specs : {&call.inputs, &call.outputs}) {
    for (const OptionalSpec& spec : *specs) operands.push_back(spec.value());
  }
  return call.backend->map(variant, operands, params);
}

Operator make_operator(const Signature& signature, std::vector<MapVariant> variants) {
  Schema schema = schema_of(signature, {variants.begin(), variants.end()});
  const auto plan = [list = MapVariants{std::move(variants)}](const Call& call) {
    return plan_map(call, list[call.dtype], params_of(call));
  };
  return built_in(signature.name, std::move(schema), params_of, plan);
}

Operator make_operator(const Signature& signature, std::vector<ReduceVariant> variants) {
  Schema schema = schema_of(signature, {variants.begin(), variants.end()}, reduction_attributes());
  schema.reduces = Schema::Reduces::kOtherwise;
  const auto plan = [list = ReduceVariants{std::move(variants)}](const Call& call) {
    return call.backend->reduce(list[call.dtype], reduce_geometry(call), params_of(call), nullptr);
  };
  return built_in(signature.name, std::move(schema), params_of, plan);
}

}  // namespace lanefold::detail
