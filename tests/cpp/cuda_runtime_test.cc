// src/backend/cuda/runtime/cuda.cc against a stand-in for two cards, which keeps CUDA's documented
// rules: any runtime call that needs a context creates one, on device 0 if none is current.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <set>

#include "backend/cuda/runtime/runtime.h"
#include "lanefold/lanefold.h"

namespace {

struct Cards {
  std::array<int, 2> contexts = {0, 1};
  int* current = nullptr;
  std::set<int> initialised;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool capturing = false;
} cards;

cudaError_t use_device(int device) {
  if (!cards.initialised.contains(device) && cards.capturing &&
      cards.mode != CU_STREAM_CAPTURE_MODE_RELAXED)
    return cudaErrorStreamCaptureUnsupported;
  cards.initialised.insert(device);
  cards.current = &cards.contexts.at(device);
  return cudaSuccess;
}

int current_device() { return cards.current != nullptr ? *cards.current : 0; }

CUresult get_context(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(cards.current);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  cards.current = reinterpret_cast<int*>(context);
  return CUDA_SUCCESS;
}

CUresult exchange_mode(CUstreamCaptureMode* mode) {
  std::swap(*mode, cards.mode);
  return CUDA_SUCCESS;
}

cudaError_t find_entry(std::string_view name, void** entry) {
  *entry = name == "cuCtxGetCurrent"   ? reinterpret_cast<void*>(get_context)
           : name == "cuCtxSetCurrent" ? reinterpret_cast<void*>(set_context)
                                       : reinterpret_cast<void*>(exchange_mode);
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, google-runtime-int)
#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** entry, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  return find_entry(name, entry);
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** entry, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* /*status*/) {
  return find_entry(name, entry);
}
#endif
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) { return use_device(device); }
cudaError_t cudaMalloc(void** memory, size_t /*bytes*/) {
  *memory = &cards;
  return use_device(current_device());
}
cudaError_t cudaFree(void* /*memory*/) { return use_device(current_device()); }
cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cards.capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return use_device(current_device());
}
cudaError_t cudaMemcpyAsync(void* /*to*/, const void* /*from*/, size_t /*bytes*/,
                            cudaMemcpyKind /*kind*/, cudaStream_t /*stream*/) {
  return cudaErrorNotSupported;
}
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaErrorNotSupported; }
// There is no cudaDeviceSynchronize, which would end a capture, so a use of it does not link.
cudaError_t cudaStreamGetId(cudaStream_t /*stream*/, unsigned long long* /*id*/) {
  return cudaErrorNotSupported;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* /*event*/, unsigned /*flags*/) {
  return cudaErrorNotSupported;
}
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) {
  return cudaErrorNotSupported;
}
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return cudaErrorNotSupported; }
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaErrorNotSupported; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "refused by the stand-in"; }
cudaError_t cudaDriverGetVersion(int* /*version*/) { return cudaErrorNotSupported; }
cudaError_t cudaDeviceGetAttribute(int* /*value*/, cudaDeviceAttr /*which*/, int /*device*/) {
  return cudaErrorNotSupported;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* /*found*/, const void* /*address*/) {
  return cudaErrorNotSupported;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, google-runtime-int)

namespace lanefold::test {
namespace {

using detail::gpu::DeviceScope;

class CudaRuntime : public testing::Test {
  void SetUp() override { cards = {}; }
};

TEST_F(CudaRuntime, WorkOnTheSecondCardLeavesTheFirstAlone) {
  {
    const Tensor tensor(DType::kFloat32, {4}, Device::cuda(1));
  }
  EXPECT_EQ(cards.initialised, std::set{1});
  EXPECT_EQ(cards.current, nullptr);
}

TEST_F(CudaRuntime, TheCallersDeviceIsCurrentAgain) {
  cudaSetDevice(0);
  {
    const DeviceScope scope("test", 1);
    EXPECT_EQ(current_device(), 1);
  }
  EXPECT_EQ(cards.current, cards.contexts.data());
}

TEST_F(CudaRuntime, FirstUseIsLegalDuringCapture) {
  cards.capturing = true;
  EXPECT_THROW(Tensor(DType::kFloat32, {4}, Device::cuda(0)), DeviceError);
  {
    const DeviceScope scope("test", 0, DeviceScope::Use::kQueuesOnly);
    EXPECT_TRUE(detail::gpu::is_capturing(nullptr));
  }
  EXPECT_EQ(cards.mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

}  // namespace
}  // namespace lanefold::test
