#include "core/memory/free_memory.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace lanefold::detail {

int64_t free_host_bytes() {
  int64_t kibibytes = 0;
  std::ifstream lines("/proc/meminfo");
  for (std::string name; lines >> name;) {
    if (int64_t value = 0; (name == "MemAvailable:" || name == "SwapFree:") && lines >> value)
      kibibytes += value;
  }
  int64_t bytes = kibibytes > 0 ? kibibytes * 1024 : INT64_MAX;
  // A container's limit, in version 2 and in version 1.
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace lanefold::detail
