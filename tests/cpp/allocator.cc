#include "allocator.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

constinit std::atomic<int64_t> allocations{0};
constinit thread_local const std::function<bool()>* hook = nullptr;

// Of exactly this size, so that AddressSanitizer sees the least overrun.
void* allocate(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  ++allocations;
  if (const auto* const allows = std::exchange(hook, nullptr)) {
    const bool allowed = (*allows)();
    hook = allows;
    if (!allowed) return nullptr;
  }
  void* memory = nullptr;
  const size_t boundary = std::max(alignment, sizeof(void*));
  return posix_memalign(&memory, boundary, std::max<size_t>(bytes, 1)) == 0 ? memory : nullptr;
}

void* or_throw(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker's name.
extern "C" void* __wrap_malloc(size_t bytes) { return allocate(bytes); }

// The standard library's array forms call these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return or_throw(allocate(bytes)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return or_throw(allocate(bytes, static_cast<size_t>(alignment)));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace lanefold::test {

int64_t allocation_count() { return allocations; }

AllocationHook::AllocationHook(std::function<bool()> allows) : allows_(std::move(allows)) {
  hook = &allows_;
}

AllocationHook::~AllocationHook() { hook = nullptr; }

}  // namespace lanefold::test
