#pragma once

#include <locale>
#include <sstream>
#include <string>
#include <string_view>

#include "lanefold/detail/core/device.h"
#include "lanefold/detail/core/dims.h"
#include "lanefold/detail/core/dtype.h"

namespace lanefold::detail {

inline std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  return out << to_string(dims);
}
inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

inline std::ostream& operator<<(std::ostream& out, Device device) {
  return out << to_string(device);
}

template <class... Part>
std::string join(const Part&... parts) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);  // Or a failed allocation would cut the text short.
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

/// Throws "op: parts...".
template <class Kind, class... Part>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Part&... parts) {
  throw Kind(join(op, ": ", parts...));
}

}  // namespace lanefold::detail
