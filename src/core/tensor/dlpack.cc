#include "core/tensor/dlpack.h"

#include "core/message.h"

namespace lanefold::detail {
namespace {

// CuPy divides a byte stride by the element's size as unsigned numbers, so that a float64 stride of
// -1 arrives as 2^61 - 1.
int64_t signed_stride(int64_t stride, int64_t size) {
  const auto bytes = static_cast<uint64_t>(stride) * size;
  const bool was_negative = stride > 0 && bytes / size == static_cast<uint64_t>(stride) &&
                            static_cast<int64_t>(bytes) < 0;
  return was_negative ? static_cast<int64_t>(bytes) / size : stride;
}

}  // namespace

DLDataType to_dlpack(DType dtype) {
  constexpr uint8_t kBoolCode = 6;  // DLPack names it from 0.8 on.
  uint8_t code = kDLComplex;
  if (dtype == DType::kBool)
    code = kBoolCode;
  else if (dtype <= DType::kInt64)
    code = kDLInt;
  else if (dtype <= DType::kUInt64)
    code = kDLUInt;
  else if (dtype == DType::kBFloat16)
    code = kDLBfloat;
  else if (dtype <= DType::kFloat64)
    code = kDLFloat;
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

TensorSpec spec_of(const DLTensor& tensor, std::string_view op, std::string_view name) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) {
    fail<ValueError>(op, name, " must have 0 to ", kMaxRank, " dimensions, got ", tensor.ndim);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr)
    fail<ValueError>(op, "the shape of ", name, " is null");
  const bool on_cuda =
      tensor.device.device_type == kDLCUDA || tensor.device.device_type == kDLCUDAManaged;
  const Device device = on_cuda ? Device::cuda(tensor.device.device_id) : Device{};
  if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost && !on_cuda) {
    fail<TypeError>(op, name, " must be on the CPU or a CUDA device, got DLPack device type ",
                    static_cast<int>(tensor.device.device_type));
  }
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    const DLDataType known = to_dlpack(dtype);
    if (known.code != tensor.dtype.code || known.bits != tensor.dtype.bits ||
        tensor.dtype.lanes != 1)
      continue;
    const Dims shape(std::span(tensor.shape, tensor.ndim));
    if (tensor.strides == nullptr) return TensorSpec(dtype, shape).on(device);
    Dims strides(std::span(tensor.strides, tensor.ndim));
    for (int axis = 0; on_cuda && axis < strides.size(); ++axis)
      strides[axis] = signed_stride(strides[axis], size_of(dtype));
    return TensorSpec(dtype, shape, strides).on(device);
  }
  fail<TypeError>(op, name, " has an unknown dtype: DLPack code ", int{tensor.dtype.code}, ", ",
                  int{tensor.dtype.bits}, " bits, ", tensor.dtype.lanes, " lanes");
}

}  // namespace lanefold::detail
