// Where a cloud's grid lies, and what it would cost.
#pragma once

#include "backend/cpu/fold/grid/points.h"

namespace lanefold::detail::cpu {

/// Beyond this many deviations a Gaussian is below kFarWeight, with room for a moment's factor.
template <class T>
inline constexpr double kReach = sizeof(T) == 4 ? 8.8 : 10.8;
template <class T>
inline constexpr double kFarWeight = sizeof(T) == 4 ? 5e-16 : 2e-24;

struct GridAxes : std::array<GridAxis, 3> {
  std::array<int64_t, 3> shape() const { return {at(0).nodes, at(1).nodes, at(2).nodes}; }
  int64_t nodes() const { return at(0).nodes * at(1).nodes * at(2).nodes; }
  /// Its nodes are the cells of two nodes a side.
  GridAxes halved() const;
};

struct GridLayout {
  GridAxes axes;
  /// By Side and feature: the points that the grid takes. Other columns are out of reach of these
  /// rows, and other rows are left to the tree.
  std::array<std::array<Extent, 3>, 2> taken;
  /// For the grid, and the rows that it leaves.
  double cycles;
};

/// What the rows take that a grid leaves out.
struct TreeCycles {
  double once = 0;
  double per_row = 0;
};

/// It grows with the points, so memory stays linear.
int64_t most_grid_nodes(const FoldJob& job);

/// Empty if no grid fits.
template <class T>
std::optional<GridLayout> lay_out_grid(const FoldJob& job, const GridPoints<T>& points,
                                       const TreeCycles& tree);

}  // namespace lanefold::detail::cpu
