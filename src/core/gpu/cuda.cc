#include <cuda_runtime_api.h>

#include "core/gpu.h"
#include "core/message.h"

namespace lanefold {

CudaState cuda_state() {
  CudaState state{.built = true, .problem = {}};
  const cudaError_t status = cudaGetDeviceCount(&state.devices);
  if (status == cudaSuccess && state.devices > 0) return state;
  state.devices = 0;
  int driver = 0;
  state.problem = cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0
                      ? "no NVIDIA driver is installed"
                      : cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status);
  return state;
}

namespace detail::gpu {
namespace {

void require(std::string_view op, int device) {
  const CudaState state = cuda_state();
  if (device < state.devices) return;
  fail<TypeError>(
      op, "cannot use ", Device::cuda(device), ": ",
      state.devices == 0 ? state.problem : join("CUDA sees ", state.devices, " device(s)"));
}

int attribute(std::string_view op, cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), op);
  return value;
}

}  // namespace

Gpu facts(std::string_view op, int device) {
  require(op, device);
  if (const int major = attribute(op, cudaDevAttrComputeCapabilityMajor, device); major < 8) {
    fail<TypeError>(op, "cannot use ", Device::cuda(device),
                    ": compute capability 8 or more is needed, got ", major);
  }
  return {.multiprocessors = attribute(op, cudaDevAttrMultiProcessorCount, device),
          .shared_bytes_per_multiprocessor =
              attribute(op, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device),
          .l2_bytes = attribute(op, cudaDevAttrL2CacheSize, device)};
}

DeviceScope::DeviceScope(std::string_view op, int device) {
  require(op, device);
  int current = 0;
  check(cudaGetDevice(&current), op);
  if (current == device) return;
  check(cudaSetDevice(device), op);
  previous_ = current;
}

DeviceScope::~DeviceScope() {
  // A destructor cannot report a failure. The caller's next CUDA call does.
  if (previous_ >= 0) cudaSetDevice(previous_);
}

bool holds(int device, const void* address) {
  cudaPointerAttributes attributes{};
  const cudaError_t status = cudaPointerGetAttributes(&attributes, address);
  if (status == cudaErrorInvalidValue) return false;
  check(status, "looking up a pointer");
  if (attributes.type == cudaMemoryTypeDevice) return attributes.device == device;
  return attributes.type != cudaMemoryTypeUnregistered;
}

void check(int status, std::string_view doing) {
  if (status != cudaSuccess)
    fail<DeviceError>(doing, cudaGetErrorString(static_cast<cudaError_t>(status)));
}

void* allocate(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status, "allocating device memory");
  return memory;
}

void release(void* memory) { cudaFree(memory); }

}  // namespace detail::gpu
}  // namespace lanefold
