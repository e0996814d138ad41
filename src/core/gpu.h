// What the library asks of the CUDA runtime. A build without CUDA answers that there is none.
#pragma once

#include <string_view>

#include "lanefold/core/device.h"

namespace lanefold::detail::gpu {

/// Throws TypeError, in the name of `op`, saying what is missing if there is no such device.
Gpu facts(std::string_view op, int device);

/// Makes a device current while it lives. It throws as `facts` does.
class DeviceScope {
 public:
  DeviceScope(std::string_view op, int device);
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): it is so only without CUDA.
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  [[maybe_unused]] int previous_ = -1;
};

/// Whether kernels on `device` can use this address.
bool holds(int device, const void* address);

/// Throws DeviceError unless CUDA's `status` is success.
void check(int status, std::string_view doing);

/// On the current device. Null if there is not enough.
void* allocate(int64_t bytes);
/// Waits for the work that uses the memory.
void release(void* memory);

}  // namespace lanefold::detail::gpu
