// Work that depends on a value which an earlier step of the same run has computed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace lanefold::detail {

/// What must hold of that value, the probe.
enum class When : uint8_t {
  kFinite,
  kNotFinite,
  /// As kNotFinite, for work that mends only overflow. A back end that knows that nothing has
  /// overflowed may leave it out.
  kOverflowed
};

/// Has `work` take effect only if the probe passes. It never waits for a device. Work that is
/// guarded within guarded work may take effect whatever its own probe holds.
using Guard = std::function<void(const std::byte* probe, const std::function<void()>& work)>;

}  // namespace lanefold::detail
