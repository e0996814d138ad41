// Takes the place of src/backend/cuda/runtime/cuda.cc: one device, whose memory is on the host's
// heap.
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "backend/cuda/runtime/runtime.h"
#include "controls.h"
#include "core/message.h"

namespace lanefold {

CudaState cuda_state() { return {.built = true, .devices = 1, .problem = {}}; }

namespace detail::gpu {
namespace {

constexpr int64_t kLargestAllocation = int64_t{1} << 30;

std::mutex allocations_lock;
std::map<uintptr_t, uintptr_t> allocation_ends;

}  // namespace

Gpu facts(std::string_view op, int device) {
  if (device != 0) fail<TypeError>(op, "cannot use ", Device::cuda(device), ": one is emulated");
  const emulator::Controls& controls = *emulator::lanefold_emulator_controls();
  return {.multiprocessors = static_cast<int>(controls.multiprocessors),
          .shared_bytes_per_multiprocessor = controls.shared_bytes_per_multiprocessor,
          .l2_bytes = controls.l2_bytes};
}

DeviceScope::DeviceScope(std::string_view op, int device, Use /*use*/) { facts(op, device); }
DeviceScope::~DeviceScope() = default;

bool is_capturing(void* /*stream*/) {
  return emulator::lanefold_emulator_controls()->capturing != 0;
}

bool holds(int /*device*/, const void* address) {
  if (is_capturing(nullptr)) return false;  // As for memory that the graph itself allocates.
  const std::scoped_lock lock(allocations_lock);
  const auto place = reinterpret_cast<uintptr_t>(address);
  const auto next = allocation_ends.upper_bound(place);
  return next != allocation_ends.begin() && place < std::prev(next)->second;
}

void check(int status, std::string_view doing) {
  static constexpr std::string_view kProblems[] = {
      "", "illegal grid", "a block diverged at a barrier", "a warp diverged at a shuffle"};
  if (status != emulator::kSuccess) fail<DeviceError>(doing, kProblems[status]);
}

void* allocate(int64_t bytes) {
  void* memory = nullptr;
  if (bytes > kLargestAllocation || posix_memalign(&memory, 256, bytes) != 0) return nullptr;
  const std::scoped_lock lock(allocations_lock);
  const auto start = reinterpret_cast<uintptr_t>(memory);
  allocation_ends[start] = start + bytes;
  return std::memset(memory, 0xFF, bytes);
}

void release(int /*device*/, void* memory) noexcept {
  const std::scoped_lock lock(allocations_lock);
  allocation_ends.erase(reinterpret_cast<uintptr_t>(memory));
  std::free(memory);
}

void download(void* to, const void* from, int64_t bytes, void* /*stream*/) {
  std::memcpy(to, from, bytes);
}

extern "C" LANEFOLD_API void* lanefold_emulator_allocate(int64_t bytes) { return allocate(bytes); }
extern "C" LANEFOLD_API void lanefold_emulator_release(void* memory) { release(0, memory); }

}  // namespace detail::gpu
}  // namespace lanefold
