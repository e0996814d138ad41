// NVRTC, loaded on first use. It needs no card.
#pragma once

#include <string>
#include <string_view>

namespace lanefold::detail::gpu {

/// Throws TypeError, in the name of `op`, if it cannot be loaded.
void require_nvrtc(std::string_view op);

/// The machine code of generated source, for an architecture such as 90. For one that NVRTC does
/// not know it is PTX, which the driver compiles. Throws DeviceError.
std::string compile(const std::string& source, int architecture);

}  // namespace lanefold::detail::gpu
