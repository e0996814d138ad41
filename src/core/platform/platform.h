// Everything that the library asks of the operating system, or of the processor about itself.
#pragma once

#include <string>

#include "lanefold/detail/core/machine.h"

namespace lanefold::detail::platform {

/// The widest instruction set that this processor runs, whether or not it was compiled.
CpuTarget widest_target();
/// Extensions that only some processors with AVX-512 have.
bool has_avx512_vnni();
bool has_avx512_popcount();
/// The default Machine, with each cache size that the system reports.
Machine machine_with_caches();

/// The CPUs that affinity and the cgroup quota leave to this process; at least 1.
int available_cpus();
/// Where a process's control groups are listed, and where they are mounted.
struct Cgroups {
  std::string membership = "/proc/self/cgroup";
  std::string mount = "/sys/fs/cgroup";
};
/// The tightest CPU quota on those groups and their ancestors, rounded up.
std::optional<int> cgroup_cpus(const Cgroups& groups = {});
/// The least memory that any of them has left, beside pages that can be taken back.
int64_t cgroup_free_bytes(const Cgroups& groups = {});

/// The memory that the process could still fill. The system would promise more, and then kill it.
int64_t free_host_bytes();
/// The usable size of a block from malloc.
size_t size_of_block(void* block);
/// Touching fresh small pages is slow, so a large block should ask for huge ones.
void prefer_huge_pages(void* block, size_t bytes);
/// Lets the system take a block's pages back whenever it is short of memory. False if it declines.
bool offer_pages(void* block, size_t bytes);

/// Empty if the variable is not set.
std::string_view environment(const char* name);
/// Whatever the process's locale. macOS has no from_chars for doubles.
std::optional<double> real_in(const std::string& text);
/// Has every fork call these, of which any may be null. The result lets a static register them.
bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Loads a shared library for the rest of the process. Null if that fails.
void* load_library(const std::string& name);
void* find_symbol(void* library, const char* name);
/// The file of the loaded library that holds `address`. Empty if none does.
std::string library_holding(const void* address);

}  // namespace lanefold::detail::platform
