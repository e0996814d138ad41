// Operands with their memory, for the checks that make their own calls.
#pragma once

#include "choices.h"
#include "layout.h"
#include "operand_memory.h"

namespace lanefold::fuzz {

struct Held {
  Operand operand;
  Memory memory;

  DLTensor tensor() const {
    DLTensor described = operand.tensor();
    described.data = memory.data();
    return described;
  }
  std::vector<Real> values() const { return memory.read().values; }
};

/// In any layout.
inline Held hold(Choices& choices, const Type& type, const Shape& shape,
                 const std::vector<Real>& values) {
  Operand operand{to_dlpack(type), shape};
  if (choices.one_in(3)) draw_strides(choices, operand, false);
  if (!Memory::can_hold(operand)) operand.strides.reset();
  Held held{operand, Memory(operand, choices.one_in(8) ? 1 : 0)};
  if (!values.empty()) held.memory.write(values);
  return held;
}

inline lf_attribute integer(const char* name, int64_t value) {
  return {name, LF_INTEGER, value, 0, nullptr, 0};
}
inline lf_attribute real(const char* name, double value) {
  return {name, LF_REAL, 0, value, nullptr, 0};
}

}  // namespace lanefold::fuzz
