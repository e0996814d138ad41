// The limits that a container or a batch system puts on the process, in cgroups of version 1 or 2.
#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>

#include "core/arithmetic.h"
#include "core/platform/platform.h"

namespace lanefold::detail::platform {
namespace {

// Paths are joined as strings: libstdc++'s operator/ can crash when an allocation fails.
int64_t quota_in(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  // Version 2 writes "max" for no quota, and version 1 writes -1.
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return quota <= 0 || period <= 0 ? INT64_MAX : ceil_div(quota, period);
}

int64_t free_bytes_in(const std::string& group) {
  int64_t left = 0;
  if (!(std::ifstream(group + "/memory.max") >> left) &&
      !(std::ifstream(group + "/memory.limit_in_bytes") >> left))
    return INT64_MAX;
  // These hold what is in use, but not cached files, nor pages that were offered back.
  std::ifstream lines(group + "/memory.stat");
  for (std::string name; lines >> name;) {
    const bool is_used = name == "active_anon" || name == "inactive_anon";
    if (int64_t bytes = 0; is_used && lines >> bytes) left -= bytes;
  }
  return std::max<int64_t>(left, 0);
}

// The least of `limit_in` over the process's groups and their ancestors. `folders` has the usual
// names of the controller's folder in version 1, its own first.
int64_t tightest(const Cgroups& groups, std::initializer_list<std::string> folders,
                 int64_t (*limit_in)(const std::string& group)) {
  int64_t least = INT64_MAX;
  std::ifstream lines(groups.membership);
  std::string line;
  line.reserve(size_t{2} * PATH_MAX);  // getline would mistake bad_alloc for end of file.
  while (std::getline(lines, line)) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const auto search = [&](const std::string& folder) {
      std::string group = groups.mount + "/" + folder;
      least = std::min(least, limit_in(group));
      for (const auto& part : std::filesystem::path(line.substr(second + 1)).relative_path())
        least = std::min(least, limit_in(group += "/" + part.native()));
    };
    if (controllers.empty()) search("");
    if (("," + controllers + ",").find("," + *folders.begin() + ",") == std::string::npos) continue;
    search(controllers);
    for (const std::string& folder : folders)
      if (folder != controllers) search(folder);
  }
  return least;
}

}  // namespace

std::optional<int> cgroup_cpus(const Cgroups& groups) {
  const int64_t cpus = tightest(groups, {"cpu", "cpu,cpuacct", "cpuacct,cpu"}, quota_in);
  return cpus >= INT_MAX ? std::nullopt : std::optional(static_cast<int>(cpus));
}

int64_t cgroup_free_bytes(const Cgroups& groups) {
  return tightest(groups, {"memory"}, free_bytes_in);
}

}  // namespace lanefold::detail::platform
