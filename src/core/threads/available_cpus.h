#pragma once

#include <filesystem>
#include <optional>

namespace lanefold::detail {

/// The CPUs that affinity and the cgroup quota leave to this process; at least 1.
int available_cpus();

/// The tightest CPU quota on the process's cgroups and their ancestors, rounded up.
/// `membership` is in the format of /proc/self/cgroup, and `mount` is where cgroups are mounted.
std::optional<int> cgroup_cpus(const std::filesystem::path& membership,
                               const std::filesystem::path& mount);

}  // namespace lanefold::detail
