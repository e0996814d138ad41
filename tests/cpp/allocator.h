// The test program replaces operator new, and the library's calls of malloc.
#pragma once

#include <cstdint>
#include <functional>

namespace lanefold::test {

/// By all threads so far.
int64_t allocation_count();

/// While it lives, each allocation of this thread first asks `allows`, and fails after false. The
/// allocations of `allows` itself pass.
class AllocationHook {
 public:
  explicit AllocationHook(std::function<bool()> allows);
  ~AllocationHook();
  AllocationHook(const AllocationHook&) = delete;
  AllocationHook& operator=(const AllocationHook&) = delete;

 private:
  std::function<bool()> allows_;
};

}  // namespace lanefold::test
