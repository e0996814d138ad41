#pragma once

#include "lanefold/detail/expr/record.h"

namespace lanefold::detail::graph {

/// A function from Opcode::kMin to Opcode::kDerivedAs, recorded from the formula that compiled
/// kernels use. So it has their bits.
const Code& primitives_of(Opcode function, bool is_double);

}  // namespace lanefold::detail::graph
