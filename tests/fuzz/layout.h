// Where an operand's elements lie. Distances are in elements.
#pragma once

#include "call.h"
#include "choices.h"

namespace lanefold::fuzz {

/// Strides in any order and direction, with gaps. With `may_overlap`, also zero and small ones.
void draw_strides(Choices& choices, Operand& operand, bool may_overlap);

/// From the lowest element to the highest.
Real reach_of(const Operand& operand);

/// Of each element from the first, in row-major order. Only for operands that fit in memory.
std::vector<int64_t> offsets_of(const Operand& operand);

/// Whether each stride steps past all that the smaller ones reach, as outputs' strides must.
bool is_nested(const Operand& operand);

}  // namespace lanefold::fuzz
