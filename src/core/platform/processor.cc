#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/arithmetic.h"
#include "core/platform/platform.h"

namespace lanefold::detail::platform {
namespace {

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

// The tightest quota of `group` and of each group on the way down `path`.
int tightest_quota(std::string group, const std::filesystem::path& path) {
  int tightest = quota_in(group);
  for (const auto& part : path.relative_path()) {
    group += "/" + part.native();
    tightest = std::min(tightest, quota_in(group));
  }
  return tightest;
}

}  // namespace

#ifdef __x86_64__
CpuTarget widest_target() {
  // What Highway's AVX2 and AVX3 targets are compiled with. F16C is older than AVX2 on every CPU.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd");
  if (!avx2) return CpuTarget::kBaseline;
  return avx512 ? CpuTarget::kAvx512 : CpuTarget::kAvx2;
}
bool has_avx512_vnni() { return __builtin_cpu_supports("avx512vnni"); }
bool has_avx512_popcount() { return __builtin_cpu_supports("avx512vpopcntdq"); }
#else
CpuTarget widest_target() { return CpuTarget::kBaseline; }
bool has_avx512_vnni() { return false; }
bool has_avx512_popcount() { return false; }
#endif

Machine machine_with_caches() {
  Machine machine;
#ifdef _SC_LEVEL1_DCACHE_SIZE
  // Virtual machines and some C libraries answer 0.
  if (const int64_t l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE); l1 > 0) machine.l1_bytes = l1;
  if (const int64_t l2 = sysconf(_SC_LEVEL2_CACHE_SIZE); l2 > 0) machine.l2_bytes = l2;
  if (const int64_t l3 = sysconf(_SC_LEVEL3_CACHE_SIZE); l3 > 0) machine.l3_bytes = l3;
#endif
  return machine;
}

std::optional<int> cgroup_cpus(const std::string& membership, const std::string& mount) {
  int tightest = INT_MAX;
  std::ifstream lines(membership);
  std::string line;
  line.reserve(size_t{2} * PATH_MAX);  // getline would mistake bad_alloc for end of file.
  while (std::getline(lines, line)) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const auto search = [&](std::string folder) {
      folder.insert(0, mount + "/");
      tightest = std::min(tightest, tightest_quota(std::move(folder), line.substr(second + 1)));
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
  auto cpus = static_cast<int>(std::thread::hardware_concurrency());
#ifdef CPU_COUNT
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    cpus = CPU_COUNT(&allowed);
#endif
  return std::clamp(cpus, 1, cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup").value_or(INT_MAX));
}

}  // namespace lanefold::detail::platform
