#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lanefold/detail/core/device.h"

namespace lanefold {

/// An instruction set. The baseline is SSE2 on x86-64 and NEON on 64-bit Arm.
enum class CpuTarget : uint8_t { kBaseline, kAvx2, kAvx512 };

/// "baseline", "avx2" or "avx512".
LANEFOLD_API std::string_view name_of(CpuTarget target);

/// The targets that this machine can run, slowest first.
LANEFOLD_API std::vector<CpuTarget> supported_cpu_targets();
LANEFOLD_API bool is_supported(CpuTarget target);

/// The facts that planning reads. Any machine can be planned for; a plan runs only where its
/// target is supported.
struct Machine {
  CpuTarget target = CpuTarget::kBaseline;
  int threads = 1;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  /// The last cache, which all cores share.
  int64_t l3_bytes = int64_t{32} << 20;
  /// For tensors on a CUDA device. If empty, planning asks that device.
  std::optional<Gpu> gpu = std::nullopt;
  /// Whether formulas that are made at run time may become machine code, or must be interpreted.
  bool generates_code = true;
};

/// This machine, within LANEFOLD_CPU_TARGET, LANEFOLD_JIT and the thread setting. Throws ValueError
/// if one of those, or LANEFOLD_NUM_THREADS, holds a bad value.
LANEFOLD_API Machine this_machine();

/// Sets the threads that later plans may use. The default is LANEFOLD_NUM_THREADS, or else what
/// CPU affinity and the cgroup quota allow.
LANEFOLD_API void set_num_threads(int64_t count);
LANEFOLD_API int get_num_threads();

/// Such as "0.1.0".
LANEFOLD_API std::string_view version();

namespace detail {
// Let tests visit every supported target and evaluator in one process.
LANEFOLD_API void set_cpu_target(std::string_view name);
LANEFOLD_API void set_generates_code(bool allowed);
}  // namespace detail

}  // namespace lanefold
