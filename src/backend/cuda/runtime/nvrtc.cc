#include "backend/cuda/runtime/nvrtc.h"

#include <cuda.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <vector>

#include "core/message.h"
#include "core/platform/platform.h"

namespace lanefold::detail::gpu {
namespace {

struct Header {
  const char* name;
  const char* text;
};

constexpr Header kHeaders[] = {
#include <headers.inc>
};

constexpr std::string_view kCompiling = "compiling a formula";

// Looks a function up in the library `handle`.
#define LANEFOLD_NVRTC(name) \
  reinterpret_cast<decltype(&(name))>(platform::find_symbol(handle, #name))

void check_status(void* handle, nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    fail<DeviceError>(kCompiling, LANEFOLD_NVRTC(nvrtcGetErrorString)(status));
}

// NVRTC loads its built-in functions by name as it compiles. Some of its wheels do not tell the
// loader to look beside them, so that library is loaded first.
bool load_built_ins(void* handle) {
  int major = 0;
  int minor = 0;
  if (LANEFOLD_NVRTC(nvrtcVersion)(&major, &minor) != NVRTC_SUCCESS) return false;
  const std::string name = join("libnvrtc-builtins.so.", major, ".", minor);
  std::filesystem::path nvrtc =
      platform::library_holding(platform::find_symbol(handle, "nvrtcVersion"));
  return platform::load_library(nvrtc.replace_filename(name)) != nullptr ||
         platform::load_library(name) != nullptr;
}

// The loader also finds the copy that PyTorch or CuPy has loaded, or that pip has put beside us.
// The build's own major version comes first, since the driver is known to run its code.
void* library(std::string_view op) {
  constinit static std::atomic<void*> loaded = nullptr;
  if (void* const known = loaded.load()) return known;
  constexpr int kOwn = CUDA_VERSION / 1000;
  for (const int major : {kOwn, 12, 13}) {
    void* const handle = platform::load_library(join("libnvrtc.so.", major));
    if (handle != nullptr && load_built_ins(handle)) return loaded = handle;
  }
  fail<TypeError>(op, "on a CUDA device this formula or metric needs libnvrtc.so.", kOwn,
                  " and its libnvrtc-builtins; install nvidia-cuda-nvrtc",
                  kOwn == 12 ? "-cu12" : "", " with pip, or put their folder in LD_LIBRARY_PATH");
}

// The newest architecture that this NVRTC knows, and that is not newer than the card's.
int nearest_architecture(void* handle, int architecture) {
  int count = 0;
  check_status(handle, LANEFOLD_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> known(count);
  check_status(handle, LANEFOLD_NVRTC(nvrtcGetSupportedArchs)(known.data()));
  std::erase_if(known, [&](int one) { return one > architecture; });
  return known.empty() ? architecture : std::ranges::max(known);
}

}  // namespace

void require_nvrtc(std::string_view op) { library(op); }

std::string compile(const std::string& source, int architecture) {
  void* const handle = library(kCompiling);
  const auto check = [&](nvrtcResult status) { check_status(handle, status); };

  std::vector<const char*> names;
  std::vector<const char*> texts;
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

  const int nearest = nearest_architecture(handle, architecture);
  const bool is_ptx = nearest != architecture;
  const std::string target = join("--gpu-architecture=", is_ptx ? "compute_" : "sm_", nearest);
  const char* const options[] = {target.c_str(), "--std=c++20", "--fmad=false", "-default-device"};
  size_t bytes = 0;
  std::string text;
  if (LANEFOLD_NVRTC(nvrtcCompileProgram)(program, std::size(options), options) != NVRTC_SUCCESS) {
    check(LANEFOLD_NVRTC(nvrtcGetProgramLogSize)(program, &bytes));
    text.resize(bytes);
    check(LANEFOLD_NVRTC(nvrtcGetProgramLog)(program, text.data()));
    fail<DeviceError>(kCompiling, text);
  }
  check((is_ptx ? LANEFOLD_NVRTC(nvrtcGetPTXSize) : LANEFOLD_NVRTC(nvrtcGetCUBINSize))(program,
                                                                                       &bytes));
  text.resize(bytes);
  check(
      (is_ptx ? LANEFOLD_NVRTC(nvrtcGetPTX) : LANEFOLD_NVRTC(nvrtcGetCUBIN))(program, text.data()));
#undef LANEFOLD_NVRTC
  return text;
}

}  // namespace lanefold::detail::gpu
