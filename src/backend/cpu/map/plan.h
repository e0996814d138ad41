#pragma once

#include "lanefold/plan/plan.h"
#include "lanefold/plan/variants.h"

namespace lanefold::detail {

/// What a formula's operand is in a call: a view, `offset` bytes into input or output `tensor`.
struct MapOperand {
  size_t tensor;
  int64_t offset;
  TensorSpec spec;
};

/// The operands broadcast to the shape of the outputs, which come last.
std::unique_ptr<Executable> plan_map(std::string_view op, const MapVariant& variant,
                                     const std::vector<MapOperand>& operands, const Params& params,
                                     const Machine& machine);

}  // namespace lanefold::detail
