#pragma once

#include <cstdint>
#include <string>

#include "lanefold/detail/core/macros.h"

namespace lanefold {

/// Where a tensor's memory is. The default is the host.
struct Device {
  enum class Kind : uint8_t { kCpu, kCuda };

  Kind kind = Kind::kCpu;
  int index = 0;

  static constexpr Device cuda(int index = 0) { return {Kind::kCuda, index}; }
  constexpr bool is_cuda() const { return kind == Kind::kCuda; }
  bool operator==(const Device&) const = default;
};

/// "cpu", or such as "cuda:0".
LANEFOLD_API std::string to_string(Device device);

/// The facts about a CUDA device that planning reads.
struct Gpu {
  int multiprocessors = 1;
  int64_t shared_bytes_per_multiprocessor = int64_t{64} << 10;
  int64_t l2_bytes = int64_t{4} << 20;
};

/// Whether CUDA calls can run in this process.
struct CudaState {
  /// Whether this build of the library has the CUDA back end.
  bool built = false;
  int devices = 0;
  /// What is missing, if there is no device.
  std::string problem;
};

/// The first call starts the CUDA driver, which a child forked later cannot use.
LANEFOLD_API CudaState cuda_state();

}  // namespace lanefold
