#pragma once

#include <cstdint>

namespace lanefold::detail {

/// The most that the process could still fill. The system would promise more, and then end it.
int64_t free_host_bytes();

}  // namespace lanefold::detail
