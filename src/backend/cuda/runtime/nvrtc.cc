#include "backend/cuda/runtime/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <memory>
#include <vector>

#include "core/message.h"

namespace lanefold::detail::gpu {
namespace {

struct Header {
  const char* name;
  const char* text;
};

constexpr Header kHeaders[] = {
#include <headers.inc>
};

// NVRTC has no standard library, so each of these is standard.cuh.
constexpr const char* kStandardHeaders[] = {
    "algorithm", "array",  "bit",     "cmath",       "complex",     "cstddef", "cstdint",
    "cstring",   "limits", "numeric", "string_view", "type_traits", "utility", "initializer_list"};

// The loader also finds the copy that PyTorch or CuPy has loaded, or that pip has put beside us.
void* library(std::string_view op) {
  const std::string name = join("libnvrtc.so.", CUDA_VERSION / 1000);
  void* const handle = dlopen(name.c_str(), RTLD_NOW | RTLD_NODELETE);
  if (handle == nullptr) {
    fail<TypeError>(op, "on a CUDA device this formula or metric needs ", name,
                    "; install nvidia-cuda-nvrtc with pip, or put its folder in LD_LIBRARY_PATH");
  }
  return handle;
}

}  // namespace

void require_nvrtc(std::string_view op) { library(op); }

std::string compile(const std::string& source, int architecture) {
  constexpr std::string_view kDoing = "compiling a formula";
  void* const handle = library(kDoing);
#define LANEFOLD_NVRTC(name) reinterpret_cast<decltype(&(name))>(dlsym(handle, #name))
  const auto check = [&](nvrtcResult status) {
    if (status != NVRTC_SUCCESS)
      fail<DeviceError>(kDoing, LANEFOLD_NVRTC(nvrtcGetErrorString)(status));
  };

  std::vector<const char*> names(std::begin(kStandardHeaders), std::end(kStandardHeaders));
  std::vector<const char*> texts(names.size(), "#include \"standard\"");
  for (const auto& [name, text] : kHeaders) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  check(LANEFOLD_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "formula.cu",
                                           static_cast<int>(names.size()), texts.data(),
                                           names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, LANEFOLD_NVRTC(nvrtcDestroyProgram));

  const std::string target = join("--gpu-architecture=sm_", architecture);
  const char* const options[] = {target.c_str(), "--std=c++20", "--fmad=false", "-default-device"};
  size_t bytes = 0;
  std::string text;
  if (LANEFOLD_NVRTC(nvrtcCompileProgram)(program, std::size(options), options) != NVRTC_SUCCESS) {
    check(LANEFOLD_NVRTC(nvrtcGetProgramLogSize)(program, &bytes));
    text.resize(bytes);
    check(LANEFOLD_NVRTC(nvrtcGetProgramLog)(program, text.data()));
    fail<DeviceError>(kDoing, text);
  }
  check(LANEFOLD_NVRTC(nvrtcGetCUBINSize)(program, &bytes));
  text.resize(bytes);
  check(LANEFOLD_NVRTC(nvrtcGetCUBIN)(program, text.data()));
#undef LANEFOLD_NVRTC
  return text;
}

}  // namespace lanefold::detail::gpu
