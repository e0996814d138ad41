// Plans the kernel of lanefold/detail/cuda/scan_kernel.h.
#pragma once

#include "schedule/search.h"

namespace lanefold::detail::cuda {

/// Whether the metric's kernels include those that measure pairs as they search or sample.
bool has_scan_kernels(const Search& search);
bool can_scan(const Search& search);

/// (x1, x2) -> the first four operands of OpenLists.
Planned plan_scan(const Search& search, const Gpu& gpu);

}  // namespace lanefold::detail::cuda
