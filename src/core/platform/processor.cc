#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>

#include "core/platform/platform.h"

namespace lanefold::detail::platform {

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

int available_cpus() {
  auto cpus = static_cast<int>(std::thread::hardware_concurrency());
#ifdef CPU_COUNT
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    cpus = CPU_COUNT(&allowed);
#endif
  return std::clamp(cpus, 1, cgroup_cpus().value_or(INT_MAX));
}

}  // namespace lanefold::detail::platform
