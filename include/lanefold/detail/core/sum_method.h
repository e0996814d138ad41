#pragma once

#include <cstdint>

namespace lanefold {

/// How a sum over pairs finds the pairs that matter. All keep the same error bound.
enum class SumMethod : uint8_t { kAuto, kBrute, kTree, kGrid };

}  // namespace lanefold
