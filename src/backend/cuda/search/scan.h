// Plans the kernel of lanefold/detail/cuda/scan_kernel.h.
#pragma once

#include "schedule/search.h"

namespace lanefold::detail::cuda {

bool can_scan(const Search& search);

/// (x1, x2) -> the first four operands of OpenLists.
Planned plan_scan(const Search& search, const Gpu& gpu);

}  // namespace lanefold::detail::cuda
