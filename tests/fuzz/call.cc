#include "call.h"

#include <cstdlib>
#include <iostream>

namespace lanefold::fuzz {
namespace {

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << "(";
  for (size_t i = 0; i < shape.size(); ++i) out << (i == 0 ? "" : ", ") << shape[i];
  return out << ")";
}

void print(const char* kind, const Operands& operands) {
  for (const std::optional<Operand>& operand : operands) {
    std::cerr << "\n  " << kind;
    if (!operand) continue;
    const DLTensor tensor = operand->tensor();
    std::cerr << " of code " << int{tensor.dtype.code} << ", " << int{tensor.dtype.bits}
              << " bits, " << tensor.dtype.lanes << " lanes, device " << tensor.device.device_type
              << ", rank " << tensor.ndim << (operand->null_shape ? ", null shape " : ", shape ")
              << operand->shape;
    if (operand->strides) std::cerr << ", strides " << *operand->strides;
  }
}

}  // namespace

DLTensor Operand::tensor() const {
  return {.data = nullptr,
          .device = device,
          .ndim = impossible_rank.value_or(shape.size()),
          .dtype = dtype,
          .shape = null_shape ? nullptr : const_cast<int64_t*>(shape.data()),
          .strides = strides ? const_cast<int64_t*>(strides->data()) : nullptr,
          .byte_offset = 0};
}

lf_attribute Attribute::attribute() const {
  return {name ? name->c_str() : nullptr, kind, integer, real, integers.data(), integers.size()};
}

Arguments::Arguments(const Call& call) {
  tensors.reserve(call.inputs.size() + call.outputs.size());
  for (const Operands* list : {&call.inputs, &call.outputs}) {
    for (const std::optional<Operand>& operand : *list) {
      tensors.push_back(operand ? operand->tensor() : Operand{}.tensor());
      pointers.push_back(operand ? &tensors.back() : nullptr);
    }
  }
  operands = {pointers.data(), call.inputs.size(), pointers.data() + call.inputs.size(),
              call.outputs.size()};
}

void report_finding(const Call& call, const std::string& finding) {
  std::cerr.precision(17);
  std::cerr << "FINDING: " << finding << "\n  in " << call.op;
  print("input", call.inputs);
  print("output", call.outputs);
  for (const Attribute& attribute : call.attributes) {
    std::cerr << "\n  " << attribute.name.value_or("(null)") << " of kind " << attribute.kind;
    if (attribute.kind == LF_INTEGER) std::cerr << ": " << attribute.integer;
    if (attribute.kind == LF_REAL) std::cerr << ": " << attribute.real;
    if (attribute.kind == LF_INTEGERS) std::cerr << ": " << attribute.integers;
  }
  if (call.metric) {
    std::cerr << "\n  metric " << call.metric->name << ", p " << call.metric->p << ", root "
              << call.metric->root << ":";
    for (const double value : call.metric->values) std::cerr << " " << value;
  }
  std::cerr << "\n";
  std::abort();
}

}  // namespace lanefold::fuzz
