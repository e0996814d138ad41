// What the operators whose first attributes are p and root share.
#pragma once

#include "lanefold/ops/operator.h"
#include "metrics/minkowski/choice.h"

namespace lanefold::detail {

inline std::vector<AttributeSchema> norm_attributes(
    std::initializer_list<AttributeSchema> others = {}) {
  std::vector<AttributeSchema> all = {{"p", AttributeSchema::Kind::kReal, 2.0},
                                      {"root", AttributeSchema::Kind::kBool, true}};
  all.insert(all.end(), others);
  return all;
}

inline InputSchema converted(const char* name) { return {.name = name, .converts = true}; }

inline AttributeSchema needs(const char* name) {
  return {name, AttributeSchema::Kind::kBool, true};
}

inline NormChoice forward_norm(const Call& call) {
  return {call.name, call.attribute<double>(0), call.attribute<bool>(1), call.dtype};
}

/// The gradient of an input, if the call has that input and the attribute `flag` asks for it.
inline OptionalSpec gradient_of(const Call& call, size_t input, size_t flag) {
  if (!call.inputs[input] || !call.attribute<bool>(flag)) return std::nullopt;
  return TensorSpec(call.dtype, call.input(input).shape);
}

inline bool has_no_outputs(const Call& call) {
  return std::none_of(call.outputs.begin(), call.outputs.end(),
                      [](const OptionalSpec& spec) { return spec && spec->count() != 0; });
}

}  // namespace lanefold::detail
