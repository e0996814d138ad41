#pragma once

#include <cstdint>

namespace lanefold {

/// How a search finds its neighbours. It never changes a bit of the result.
enum class SearchMethod : uint8_t { kAuto, kBrute, kTree, kScreen };

}  // namespace lanefold
