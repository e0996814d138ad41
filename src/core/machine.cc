#include "lanefold/detail/core/machine.h"

#include <algorithm>
#include <atomic>
#include <charconv>

#include "core/message.h"
#include "core/platform/platform.h"
#include "core/threads/tasks.h"
#include "lanefold/detail/core/made_once.h"

namespace lanefold {
namespace {

using detail::fail;
namespace platform = detail::platform;

constexpr int kMostThreads = 4096;
constexpr std::string_view kTargetNames[] = {"baseline", "avx2", "avx512"};

CpuTarget best_target() {
  return std::min(platform::widest_target(), static_cast<CpuTarget>(LANEFOLD_WIDEST_TARGET));
}

CpuTarget capped_target(std::string_view source, std::string_view name) {
  const auto* found = std::find(std::begin(kTargetNames), std::end(kTargetNames), name);
  if (found == std::end(kTargetNames)) {
    fail<ValueError>(source, "expected baseline, avx2 or avx512, got '", name, "'");
  }
  return std::min(best_target(), static_cast<CpuTarget>(found - std::begin(kTargetNames)));
}

CpuTarget default_target() {
  const std::string_view cap = platform::environment("LANEFOLD_CPU_TARGET");
  return cap.empty() ? best_target() : capped_target("LANEFOLD_CPU_TARGET", cap);
}

int default_threads() {
  const std::string_view text = platform::environment("LANEFOLD_NUM_THREADS");
  if (text.empty()) return std::min(platform::available_cpus(), kMostThreads);
  int count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(&text.front(), end, count).ptr != end || count < 1 || count > kMostThreads) {
    fail<ValueError>("LANEFOLD_NUM_THREADS", "expected a whole number from 1 to ", kMostThreads,
                     ", got '", text, "'");
  }
  return count;
}

bool default_generates_code() {
  const std::string_view text = platform::environment("LANEFOLD_JIT");
  if (!text.empty() && text != "0" && text != "1")
    fail<ValueError>("LANEFOLD_JIT", "expected 0 or 1, got '", text, "'");
  return text != "0";
}

// A setting found on first use. It takes no lock, so a fork at any moment leaves it usable.
class Setting {
 public:
  template <class Find>
  int64_t get(Find find) {
    int64_t value = value_.load(std::memory_order_relaxed);
    if (value == kUnset) {
      const auto found = static_cast<int64_t>(find());
      if (value_.compare_exchange_strong(value, found)) value = found;
    }
    return value;
  }
  void set(int64_t value) { value_.store(value); }

 private:
  static constexpr int64_t kUnset = -1;
  std::atomic<int64_t> value_{kUnset};
};

constinit Setting target_setting;
constinit Setting thread_setting;
constinit Setting code_setting;

}  // namespace

std::string_view name_of(CpuTarget target) { return kTargetNames[static_cast<int>(target)]; }

std::vector<CpuTarget> supported_cpu_targets() {
  std::vector<CpuTarget> targets;
  for (int i = 0; i <= static_cast<int>(best_target()); ++i)
    targets.push_back(static_cast<CpuTarget>(i));
  return targets;
}

bool is_supported(CpuTarget target) { return target <= best_target(); }

Machine this_machine() {
  Machine machine = detail::made_once([] { return platform::machine_with_caches(); });
  machine.target = static_cast<CpuTarget>(target_setting.get(default_target));
  machine.threads = get_num_threads();
  machine.generates_code = code_setting.get(default_generates_code) != 0;
  return machine;
}

void set_num_threads(int64_t count) {
  if (count < 1 || count > kMostThreads) {
    fail<ValueError>("set_num_threads", "n must be from 1 to ", kMostThreads, ", got ", count);
  }
  thread_setting.set(count);
  detail::shrink_pool(static_cast<int>(count));
}

int get_num_threads() { return static_cast<int>(thread_setting.get(default_threads)); }

std::string_view version() { return LANEFOLD_VERSION; }

void detail::set_generates_code(bool allowed) { code_setting.set(allowed ? 1 : 0); }

void detail::set_cpu_target(std::string_view name) {
  target_setting.set(static_cast<int64_t>(capped_target("set_cpu_target", name)));
}

}  // namespace lanefold
