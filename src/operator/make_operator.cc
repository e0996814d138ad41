// The schemas and planners of operators that were made from a definition.
#include <cmath>

#include "backend/cpu/map/plan.h"
#include "backend/cpu/pairwise/plan.h"
#include "backend/cpu/reduce/plan.h"
#include "backend/cuda/pairwise/plan.h"
#include "core/message.h"
#include "lanefold/ops/make_operator.h"
#include "operator/moves.h"
#include "operator/pair_shapes.h"
#include "operator/shapes.h"

namespace lanefold::detail {
namespace {

// What the shape rule and the planner of one operator share.
template <class Variant>
class Defined {
 public:
  Defined(const Signature& signature, std::vector<Variant> variants)
      : variants_(std::move(variants)),
        name_(signature.name),
        inputs_(signature.inputs.begin(), signature.inputs.begin() + signature.input_count) {
    for (size_t i = 0; i < signature.parameter_count; ++i) {
      const Parameter& parameter = signature.parameters[i];
      parameters_.push_back(
          {parameter.name, AttributeSchema::Kind::kNumber, parameter.default_value});
    }
  }

  /// The parameters follow the schedule's own attributes.
  Schema schema(std::vector<AttributeSchema> attributes) const {
    Schema schema;
    schema.name = name_;
    for (const std::string& input : inputs_) schema.inputs.push_back({input});
    const int outputs = variants_[0].operands - variants_[0].inputs;
    for (int i = 0; i < outputs; ++i)
      schema.outputs.push_back(outputs == 1 ? "out" : join("out", i));
    schema.attributes = std::move(attributes);
    for (const AttributeSchema& parameter : parameters_) {
      for (const AttributeSchema& other : schema.attributes) {
        if (other.name == parameter.name)
          fail<ValueError>(name_, "there is already an attribute '", other.name, "'");
      }
      schema.attributes.push_back(parameter);
    }
    for (const Variant& variant : variants_) {
      if (variant.operands != variants_[0].operands)
        fail<ValueError>(name_, "the formula must have as many outputs for every dtype");
      schema.dtypes = schema.dtypes | DTypeSet{variant.dtype()};
    }
    return schema;
  }

  const Variant& variant(const Call& call) const {
    return variant_for(variants_, call.input(0).dtype);
  }
  Dims broadcast(const Call& call) const { return broadcast_inputs(call, inputs_); }

  std::vector<OptionalSpec> outputs(const Call& call, const Dims& shape) const {
    params(call);
    const Variant& chosen = variant(call);
    std::vector<OptionalSpec> specs;
    for (int i = chosen.inputs; i < chosen.operands; ++i)
      specs.emplace_back(TensorSpec(chosen.types[i].stored, shape));
    return specs;
  }

  Params params(const Call& call) const {
    Params values{};
    const size_t first = call.attributes.size() - parameters_.size();
    for (size_t i = 0; i < parameters_.size(); ++i)
      values[i] = param_of(call, parameters_[i].name, call.attributes[first + i]);
    return values;
  }

 private:
  static Param param_of(const Call& call, std::string_view name, const Value& value) {
    const auto* const integer = std::get_if<int64_t>(&value);
    Param param{integer != nullptr ? static_cast<double>(*integer) : std::get<double>(value)};
    const DType dtype = call.input(0).dtype;
    if (!kIntegers.contains(dtype)) return param;
    const bool whole = integer != nullptr ||
                       (param.real == std::trunc(param.real) && std::abs(param.real) < 0x1p63);
    if (whole) param.integer = integer != nullptr ? *integer : static_cast<int64_t>(param.real);
    const bool is_signed = kSignedIntegers.contains(dtype);
    const int64_t beyond =
        param.integer >> std::min((8 * size_of(dtype)) - (is_signed ? 1 : 0), 63);
    if (!whole || !(beyond == 0 || (is_signed && beyond == -1)))
      fail<ValueError>(call.name, name, " must be a value of ", dtype, ", got ", param.real);
    return param;
  }

  std::vector<Variant> variants_;
  std::string name_;
  std::vector<std::string> inputs_;
  std::vector<AttributeSchema> parameters_;
};

template <class Variant>
auto share(const Signature& signature, std::vector<Variant> variants) {
  return std::make_shared<const Defined<Variant>>(signature, std::move(variants));
}

}  // namespace

Operator make_operator(const Signature& signature, std::vector<MapVariant> variants) {
  const auto defined = share(signature, std::move(variants));
  Schema schema = defined->schema({});
  schema.shape_rule = [defined](const Call& call) {
    return defined->outputs(call, defined->broadcast(call));
  };
  return {std::move(schema), [defined](const Call& call, const Machine& machine) {
            std::vector<MapOperand> operands;
            operands.reserve(call.inputs.size() + call.outputs.size());
            for (size_t i = 0; i < call.inputs.size(); ++i)
              operands.push_back({i, 0, call.input(i)});
            for (size_t i = 0; i < call.outputs.size(); ++i)
              operands.push_back({i, 0, call.output(i)});
            return plan_map(call.name, defined->variant(call), operands, defined->params(call),
                            machine);
          }};
}

Operator make_operator(const Signature& signature, std::vector<ReduceVariant> variants) {
  const auto defined = share(signature, std::move(variants));
  Schema schema = defined->schema(ReducedShape::attributes());
  schema.shape_rule = [defined](const Call& call) {
    return defined->outputs(call, ReducedShape(call, defined->broadcast(call)).result());
  };
  return {std::move(schema), [defined](const Call& call, const Machine& machine) {
            if (call.output(0).count() == 0) return plan_zeros("reduce", call, machine);
            return plan_reduce(call.name, defined->variant(call),
                               ReducedShape(call, defined->broadcast(call)).geometry(call),
                               defined->params(call), machine);
          }};
}

Operator make_operator(const Signature& signature, std::vector<MetricVariant> variants) {
  const auto defined = share(signature, std::move(variants));
  Schema schema = defined->schema({});
  schema.shape_rule = [defined](const Call& call) {
    return defined->outputs(call, pair_shape(call.name, call.input(0).shape, call.input(1).shape));
  };
  return {std::move(schema), [defined](const Call& call, const Machine& machine) {
            if (call.output(0).count() == 0) return plan_zeros("metric", call, machine);
            const MetricVariant& variant = defined->variant(call);
            const PairGeometry geometry =
                make_geometry({&call.input(0), &call.input(1), &call.output(0)});
            if (machine.gpu) {
              return plan_gpu_pairwise(call.name, "metric", geometry, geometry.dtype,
                                       {variant.cuda, defined->params(call)}, *machine.gpu);
            }
            cpu::DistanceKernels kernels = variant.cpu(machine.target);
            kernels.fold.params = defined->params(call);
            return plan_pairwise("metric", geometry, geometry.dtype, kernels, machine);
          }};
}

}  // namespace lanefold::detail
