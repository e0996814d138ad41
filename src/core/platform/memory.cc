#include <sys/mman.h>
#ifdef __APPLE__
#include <malloc/malloc.h>
#include <unistd.h>
#else
#include <malloc.h>
#endif

#include <algorithm>
#include <fstream>

#include "core/arithmetic.h"
#include "core/platform/platform.h"

namespace lanefold::detail::platform {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

// Advises the system on the whole huge pages within a block.
bool advise(void* block, size_t bytes, int advice) {
  const auto skip = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(block) % kHugePage);
  return madvise(static_cast<std::byte*>(block) + skip,
                 round_down(static_cast<int64_t>(bytes) - skip, kHugePage), advice) == 0;
}

}  // namespace

bool offer_pages(void* block, size_t bytes) { return advise(block, bytes, MADV_FREE); }

#ifdef __APPLE__
size_t size_of_block(void* block) { return malloc_size(block); }

void prefer_huge_pages(void* /*block*/, size_t /*bytes*/) {}

// macOS makes room by compressing and swapping other memory.
int64_t free_host_bytes() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }
#else
size_t size_of_block(void* block) { return malloc_usable_size(block); }

void prefer_huge_pages(void* block, size_t bytes) {
  if (block != nullptr && bytes >= 2 * kHugePage) advise(block, bytes, MADV_HUGEPAGE);
}

int64_t free_host_bytes() {
  int64_t kibibytes = 0;
  std::ifstream lines("/proc/meminfo");
  for (std::string name; lines >> name;) {
    if (int64_t value = 0; (name == "MemAvailable:" || name == "SwapFree:") && lines >> value)
      kibibytes += value;
  }
  return std::min(kibibytes > 0 ? kibibytes * 1024 : INT64_MAX, cgroup_free_bytes());
}
#endif

}  // namespace lanefold::detail::platform
