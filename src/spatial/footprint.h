#pragma once

#include "core/memory/arena.h"

namespace lanefold::detail::spatial {

/// The bytes of a structure. Those of several clouds lie end to end, so each can be found from the
/// points and clouds that come before it.
struct Footprint {
  int64_t per_point = 0;
  int64_t per_cloud = 0;

  int64_t bytes(int64_t points, int64_t clouds) const {
    if (per_point == 0) return 0;
    return saturating_add(round_down(saturating_mul(points, per_point), kCacheLine),
                          saturating_mul(clouds, round_up(per_cloud, kCacheLine) + kCacheLine));
  }
};

}  // namespace lanefold::detail::spatial
