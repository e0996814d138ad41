#include "core/threads/available_cpus.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <thread>

#include "core/arithmetic.h"

namespace lanefold::detail {
namespace {

namespace fs = std::filesystem;

// Paths are joined as strings: libstdc++'s operator/ can crash when an allocation fails.
int quota_in(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  // Version 2 writes "max" for no quota, and version 1 writes -1.
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>(ceil_div(quota, period), INT_MAX));
}

// Of a group and its ancestors.
int tightest_quota(std::string group, const fs::path& path) {
  int tightest = quota_in(group);
  for (const fs::path& part : path.relative_path()) {
    group += "/" + part.native();
    tightest = std::min(tightest, quota_in(group));
  }
  return tightest;
}

int affinity_cpus() {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<int> cgroup_cpus(const fs::path& membership, const fs::path& mount) {
  int tightest = INT_MAX;
  std::ifstream lines(membership);
  std::string line;
  line.reserve(size_t{2} * PATH_MAX);  // getline would take a failed allocation for the end.
  while (std::getline(lines, line)) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const auto search = [&](const std::string& folder) {
      tightest = std::min(tightest,
                          tightest_quota(mount.native() + "/" + folder, line.substr(second + 1)));
    };
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    search(controllers);
    if (controllers.empty()) continue;
    // The name of a version 1 folder need not be the list of its controllers.
    for (const char* folder : {"cpu", "cpu,cpuacct", "cpuacct,cpu"}) search(folder);
  }
  return tightest == INT_MAX ? std::nullopt : std::optional(tightest);
}

int available_cpus() {
  const int quota = cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup").value_or(INT_MAX);
  return std::max(1, std::min(affinity_cpus(), quota));
}

}  // namespace lanefold::detail
