#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "core/platform/platform.h"

namespace lanefold::detail::platform {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<double> real_in(const std::string& text) {
  static auto* const plain = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  errno = 0;
  const double value = strtod_l(text.c_str(), &end, plain);
  const bool is_lost = errno == ERANGE && (value == 0 || std::isinf(value));
  if (text.empty() || end != text.c_str() + text.size() || is_lost) return std::nullopt;
  return value;
}

bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

void* load_library(const std::string& name) {
  return dlopen(name.c_str(), RTLD_NOW | RTLD_NODELETE);
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string library_holding(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 ? found.dli_fname : "";
}

}  // namespace lanefold::detail::platform
