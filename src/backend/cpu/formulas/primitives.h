#pragma once

#include "lanefold/detail/cpu/kernel.h"

namespace lanefold::detail::cpu {

/// `a * b + c`, rounded twice. It borrows an opcode that lowered code never has.
inline constexpr Opcode kProductAndSum = Opcode::kConstant;

/// For kProductAndSum, or an opcode from kAdd to kLibraryFmod but not kRarely. The loop for kInput
/// copies, and the loop for kParam spreads one value over a vector.
PrimitiveLoop primitive_loop(Opcode op, DType computed, CpuTarget target);

}  // namespace lanefold::detail::cpu
