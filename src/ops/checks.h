// The checks that follow from a schema.
#pragma once

#include "lanefold/ops/operator.h"

namespace lanefold::detail {

/// Returns the call with its outputs inferred, or replaced by those given.
Call check_call(const Schema& schema, Items<OptionalSpec> inputs, Items<Attribute> attributes,
                Items<OptionalSpec> outputs);

/// As "float32 or float64".
std::string describe(DTypeSet dtypes);

}  // namespace lanefold::detail
