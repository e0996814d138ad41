#pragma once

#include "lanefold/detail/cpu/kernel.h"

namespace lanefold::detail::cpu {

/// For an opcode from kAdd to kLibraryFmod, but not kRarely. That of kInput copies, and that of
/// kParam spreads one value over a vector.
PrimitiveLoop primitive_loop(Opcode op, DType computed, CpuTarget target);

/// `a * b + c`, rounded twice.
PrimitiveLoop product_and_sum_loop(DType computed, CpuTarget target);

}  // namespace lanefold::detail::cpu
