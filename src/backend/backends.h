#pragma once

#include "schedule/backend.h"

namespace lanefold::detail {

/// Throws TypeError, in the name of `op`, if the device cannot be used. The name must outlive it.
std::unique_ptr<const Backend> open_backend(std::string_view op, Device device,
                                            const Machine& machine);

/// Unset memory. Throws MemoryError, in the name of `op`, saying `what` it was for.
std::shared_ptr<std::byte> allocate(int64_t bytes, Device device, std::string_view op,
                                    std::string_view what);

}  // namespace lanefold::detail
