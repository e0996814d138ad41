#include <cuda.h>
#include <cuda_runtime_api.h>

#include <map>
#include <mutex>

#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/runtime/runtime.h"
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

// The runtime cannot go back to having no context: cudaSetDevice(0) would create one, which takes
// hundreds of megabytes on that device. The driver's own calls can.
struct Driver {
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode;
};

namespace {

template <class Function>
Function driver_entry(std::string_view op, const char* name) {
  void* entry = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault, nullptr), op);
#else
  check(cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault, nullptr), op);
#endif
  if (entry == nullptr) fail<DeviceError>(op, "the driver lacks ", name);
  return reinterpret_cast<Function>(entry);
}

const Driver& driver(std::string_view op) {
  static const Driver kDriver{driver_entry<decltype(Driver::get_context)>(op, "cuCtxGetCurrent"),
                              driver_entry<decltype(Driver::set_context)>(op, "cuCtxSetCurrent"),
                              driver_entry<decltype(Driver::exchange_capture_mode)>(
                                  op, "cuThreadExchangeStreamCaptureMode")};
  return kDriver;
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

DeviceScope::DeviceScope(std::string_view op, int device, Use use) {
  require(op, device);
  driver_ = &driver(op);
  CUcontext context = nullptr;
  int current = -1;
  if (driver_->get_context(&context) == CUDA_SUCCESS && context != nullptr)
    check(cudaGetDevice(&current), op);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (use == Use::kQueuesOnly && driver_->exchange_capture_mode(&mode) == CUDA_SUCCESS)
    previous_capture_mode_ = mode;
  if (current == device) return;
  previous_context_ = context;
  const cudaError_t status = cudaSetDevice(device);
  if (status != cudaSuccess) restore();
  check(status, op);
}

DeviceScope::~DeviceScope() { restore(); }

// A failure here shows in the caller's next CUDA call.
void DeviceScope::restore() const {
  if (previous_context_) driver_->set_context(static_cast<CUcontext>(*previous_context_));
  if (previous_capture_mode_) {
    auto mode = static_cast<CUstreamCaptureMode>(*previous_capture_mode_);
    driver_->exchange_capture_mode(&mode);
  }
}

bool is_capturing(void* stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "looking up a stream");
  return status != cudaStreamCaptureStatusNone;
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

void release(int device, void* memory) noexcept {
  try {
    const DeviceScope scope("release", device);
    cudaFree(memory);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down.
  }
}

void download(void* to, const void* from, int64_t bytes, void* stream) {
  const auto queue = static_cast<cudaStream_t>(stream);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, queue), "copying to the host");
  check(cudaStreamSynchronize(queue), "copying to the host");
}

namespace {

constexpr std::string_view kLoading = "loading a formula";

#define LANEFOLD_DRIVER_CALL(name) driver_entry<decltype(&(name))>(kLoading, #name)

class Loaded {
 public:
  explicit Loaded(const std::string& source) {
    check(cudaGetDevice(&device_), kLoading);
    const std::string image =
        compile(source, (10 * attribute(kLoading, cudaDevAttrComputeCapabilityMajor, device_)) +
                            attribute(kLoading, cudaDevAttrComputeCapabilityMinor, device_));
    check(LANEFOLD_DRIVER_CALL(cuLibraryLoadData)(&library_, image.data(), nullptr, nullptr, 0,
                                                  nullptr, nullptr, 0),
          kLoading);
    check(LANEFOLD_DRIVER_CALL(cuLibraryGetKernel)(&kernel_, library_, "lanefold_entry"), kLoading);
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;

  // A launch may still be queued. Waiting for the whole device would end any capture of a graph, so
  // this waits for the kernel's own last launches.
  ~Loaded() {
    try {
      const DeviceScope scope(kLoading, device_, DeviceScope::Use::kQueuesOnly);
      for (const auto& [stream, event] : last_launches_) {
        cudaEventSynchronize(event);
        cudaEventDestroy(event);
      }
      LANEFOLD_DRIVER_CALL(cuLibraryUnload)(library_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down.
    }
  }

  // The driver's statuses have the runtime's numbers.
  int launch(int64_t blocks, const void* args, cuda::Gate gate, void* stream) const {
    void* arguments[] = {const_cast<void*>(args), &gate};
    const int status =
        launch_(reinterpret_cast<CUfunction>(kernel_), static_cast<unsigned>(blocks), 1, 1,
                cuda::kThreads, 1, 1, 0, static_cast<CUstream>(stream), arguments, nullptr);
    // A captured kernel is never unloaded.
    if (status == CUDA_SUCCESS && !is_capturing(stream))
      mark_launch(static_cast<cudaStream_t>(stream));
    return status;
  }

 private:
  using StreamId = unsigned long long;  // NOLINT(google-runtime-int): CUDA's own type.

  void mark_launch(cudaStream_t stream) const {
    constexpr std::string_view kDoing = "launching a formula";
    StreamId id = 0;
    check(cudaStreamGetId(stream, &id), kDoing);
    const std::scoped_lock held(lock_);
    if (!last_launches_.contains(id)) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), kDoing);
      last_launches_[id] = event;
    }
    check(cudaEventRecord(last_launches_[id], stream), kDoing);
  }

  mutable std::mutex lock_;
  mutable std::map<StreamId, cudaEvent_t> last_launches_;
  int device_ = 0;
  CUlibrary library_ = nullptr;
  CUkernel kernel_ = nullptr;
  decltype(&cuLaunchKernel) launch_ = LANEFOLD_DRIVER_CALL(cuLaunchKernel);
};

}  // namespace

void require_compiler(std::string_view op) { require_nvrtc(op); }

std::shared_ptr<const void> load(const std::string& source) {
  return std::make_shared<const Loaded>(source);
}

int launch(const void* loaded, int64_t blocks, const void* args, cuda::Gate gate, void* stream) {
  return static_cast<const Loaded*>(loaded)->launch(blocks, args, gate, stream);
}

}  // namespace detail::gpu
}  // namespace lanefold
