// Where each kind of device is registered.
#include "backend/backends.h"

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "core/message.h"

namespace lanefold {

std::unique_ptr<const detail::Backend> detail::open_backend(std::string_view op, Device device,
                                                            const Machine& machine) {
  if (device.is_cuda()) return std::make_unique<cuda::CudaBackend>(op, device, machine);
  return std::make_unique<cpu::CpuBackend>(op, device, machine);
}

std::shared_ptr<std::byte> detail::allocate(int64_t bytes, Device device, std::string_view op,
                                            std::string_view what) {
  constexpr int64_t kMostBytes = int64_t{1} << 56;
  constexpr Machine kUnread{.gpu = Gpu{}};  // Or the device would be asked for its facts.
  auto memory = bytes < kMostBytes ? open_backend(op, device, kUnread)->allocate(bytes) : nullptr;
  if (!memory) fail<MemoryError>(op, "cannot allocate ", bytes, " bytes for ", what);
  return memory;
}

Tensor::Tensor(DType dtype, const Dims& shape, Device device)
    : View(nullptr, TensorSpec(dtype, shape).on(device)) {
  if (std::any_of(shape.begin(), shape.end(), [](int64_t extent) { return extent < 0; })) {
    detail::fail<ValueError>("Tensor", "sizes must be 0 or more, got ", shape);
  }
  memory_ = detail::allocate(detail::saturating_mul(spec.count(), size_of(dtype)), device, "Tensor",
                             "its elements");
  data = memory_.get();
}

}  // namespace lanefold
