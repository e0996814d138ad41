// Puts a side's points in the order in which the grid takes them.
#pragma once

#include "backend/cpu/fold/grid/layout.h"

namespace lanefold::detail::cpu {

/// Lists the points that the layout takes, and counts them. `starts` has room for one more value
/// than the grid has windows. `positions`, if given, says where each point is in the list, or -1.
template <class T>
size_t sort_by_windows(const FixedLoops<T>& loops, const GridPoints<T>& points,
                       const GridLayout& layout, graph::Side side, int32_t* starts,
                       GridPoint<T>* sorted, int32_t* positions);

}  // namespace lanefold::detail::cpu
