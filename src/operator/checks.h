// The checks that follow from a schema.
#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold::detail {

/// Returns the call with its outputs inferred, or replaced by those given. With `converted_to`, the
/// inputs need not share their dtype.
Call check_call(const Schema& schema, Items<OptionalSpec> inputs, Items<Attribute> attributes,
                Items<OptionalSpec> outputs, std::optional<DType> converted_to = {});

/// Throws ValueError if there is no such attribute.
size_t attribute_index(const Schema& schema, std::string_view name);

/// In the schema's order, with defaults filled in.
std::vector<Value> checked_attributes(const Schema& schema, Items<Attribute> given);

/// `value` as the attribute's own kind. Throws TypeError if it is of another.
Value checked_value(std::string_view op, const AttributeSchema& attribute, const Value& value);

/// As "an integer or None".
std::string_view describe(AttributeSchema::Kind kind);

/// As "float32 or float64".
std::string describe(DTypeSet dtypes);

void check_layout(std::string_view op, std::string_view name, const TensorSpec& spec);
/// Also checks that it has one of these dtypes and one axis, and is on the host.
void check_host_list(std::string_view op, std::string_view name, const TensorSpec& spec,
                     DTypeSet dtypes);

/// An integer attribute that is the number of one of four `choices`. Throws ValueError otherwise.
int64_t checked_choice(const Call& call, std::string_view name,
                       std::span<const std::string_view, 4> choices);

}  // namespace lanefold::detail
