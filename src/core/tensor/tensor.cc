#include "lanefold/detail/core/tensor.h"

#include "core/arithmetic.h"
#include "core/message.h"

namespace lanefold {

using detail::fail;

std::string_view name_of(DType dtype) {
  static constexpr std::string_view kNames[kDTypeCount] = {
      "bool",    "int8",      "int16",     "int32",     "int64",    "uint8",
      "uint16",  "uint32",    "uint64",    "float16",   "bfloat16", "float32",
      "float64", "complex32", "complex64", "complex128"};
  return static_cast<int>(dtype) < kDTypeCount ? kNames[static_cast<int>(dtype)] : "unknown";
}

std::string to_string(const Dims& dims) {
  std::string text = "(";
  for (int i = 0; i < dims.size(); ++i) text += (i == 0 ? "" : ", ") + std::to_string(dims[i]);
  return text + (dims.size() == 1 ? ",)" : ")");
}

std::string to_string(Device device) {
  return device.is_cuda() ? "cuda:" + std::to_string(device.index) : "cpu";
}

TensorSpec::TensorSpec(DType dtype, const Dims& shape)
    : dtype(dtype), shape(shape), byte_strides(shape) {
  int64_t stride = size_of(dtype);
  for (int axis = rank() - 1; axis >= 0; --axis) {
    byte_strides[axis] = stride;
    stride = detail::saturating_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
}

TensorSpec::TensorSpec(DType dtype, const Dims& shape, const Dims& strides)
    : dtype(dtype), shape(shape) {
  for (const int64_t stride : strides)
    byte_strides.push_back(detail::saturating_mul(stride, size_of(dtype)));
}

int64_t TensorSpec::count() const {
  int64_t total = 1;
  for (const int64_t extent : shape) total = detail::saturating_mul(total, extent);
  return total;
}

void Tensor::require_readable(DType dtype) const {
  if (spec.device.is_cuda()) fail<TypeError>("Tensor", "its values are on ", spec.device);
  if (dtype != spec.dtype)
    fail<TypeError>("Tensor", "its values are ", spec.dtype, ", not ", dtype);
}

}  // namespace lanefold
