// What the library asks of the CUDA runtime. A build without CUDA answers that there is none.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lanefold/detail/core/device.h"
#include "lanefold/detail/cuda/kernel.h"

namespace lanefold::detail::gpu {

/// Throws TypeError, in the name of `op`, saying what is missing if there is no such device.
Gpu facts(std::string_view op, int device);

struct Driver;

/// Makes a device current while it lives, and then restores the thread's context, even if that was
/// none. It throws as `facts` does.
class DeviceScope {
 public:
  /// A scope that only queues work may set CUDA up while a graph is being captured.
  enum class Use : uint8_t { kAny, kQueuesOnly };

  DeviceScope(std::string_view op, int device, Use use = Use::kAny);
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): it is so only without CUDA.
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  void restore() const;

  [[maybe_unused]] const Driver* driver_ = nullptr;
  [[maybe_unused]] std::optional<void*> previous_context_;
  [[maybe_unused]] std::optional<int> previous_capture_mode_;
};

/// Whether work on this stream goes into a graph.
bool is_capturing(void* stream);

/// Whether kernels on `device` can use this address.
bool holds(int device, const void* address);

/// Throws DeviceError unless CUDA's `status` is success.
void check(int status, std::string_view doing);

/// On the current device. Null if there is not enough.
void* allocate(int64_t bytes);
/// Waits for the work that uses the memory.
void release(int device, void* memory) noexcept;

/// Copies to the host, after the stream's work.
void download(void* to, const void* from, int64_t bytes, void* stream);

/// Throws TypeError, in the name of `op`, if there is no compiler for `load`.
void require_compiler(std::string_view op);
/// Compiles generated source for the current device. Throws DeviceError.
std::shared_ptr<const void> load(const std::string& source);
/// Of what `load` returned. Returns CUDA's status.
int launch(const void* loaded, int64_t blocks, const void* args, cuda::Gate gate, void* stream);

}  // namespace lanefold::detail::gpu
