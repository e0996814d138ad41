// Takes the place of cuda.cc in a build without nvcc. No CUDA plan gets past DeviceScope.
#include "backend/cuda/runtime/runtime.h"
#include "core/message.h"

namespace lanefold {

CudaState cuda_state() { return {.problem = "lanefold was built without CUDA"}; }

namespace detail::gpu {

Gpu facts(std::string_view op, int device) {
  fail<TypeError>(op, "cannot use ", Device::cuda(device), ": ", cuda_state().problem);
}

DeviceScope::DeviceScope(std::string_view op, int device, Use /*use*/) { facts(op, device); }
DeviceScope::~DeviceScope() = default;

bool is_capturing(void* /*stream*/) { return false; }
bool holds(int /*device*/, const void* /*address*/) { return false; }
void check(int /*status*/, std::string_view doing) {
  fail<DeviceError>(doing, cuda_state().problem);
}
void* allocate(int64_t /*bytes*/) { return nullptr; }
void release(int /*device*/, void* /*memory*/) noexcept {}
void download(void* /*to*/, const void* /*from*/, int64_t /*bytes*/, void* /*stream*/) {}

void require_compiler(std::string_view op) { facts(op, 0); }
std::shared_ptr<const void> load(const std::string& /*source*/) { return nullptr; }
int launch(const void* /*loaded*/, int64_t /*blocks*/, const void* /*args*/, cuda::Gate /*gate*/,
           void* /*stream*/) {
  return 1;
}

}  // namespace detail::gpu
}  // namespace lanefold
