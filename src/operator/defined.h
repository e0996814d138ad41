// What the operators that are made from a definition share.
#pragma once

#include "lanefold/ops/make_operator.h"
#include "operator/built_in.h"
#include "operator/variant_list.h"

namespace lanefold::detail {

/// The parameters follow `attributes`. `variants` has one for each dtype.
Schema schema_of(const Signature& signature, const std::vector<Variant>& variants,
                 std::vector<AttributeSchema> attributes = {});

/// Throws ValueError for a value that an integer dtype cannot hold.
Params params_of(const Call& call);

}  // namespace lanefold::detail
