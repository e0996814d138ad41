// The index spaces of the map and reduce schedules. Operands are the inputs and then the outputs.
#pragma once

#include "core/tensor/axes.h"
#include "lanefold/core/limits.h"

namespace lanefold::detail {

using OperandAxes = Axes<kMaxOperands>;
using OperandOffsets = OperandAxes::Offsets;
using OperandPointers = std::array<std::byte*, kMaxOperands>;

struct ReduceGeometry {
  OperandAxes kept;
  OperandAxes reduced;
};

}  // namespace lanefold::detail
