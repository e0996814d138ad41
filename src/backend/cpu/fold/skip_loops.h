// The loops with which a fold leaves out pairs: those made from its formula, and the fixed ones.
#pragma once

#include "backend/cpu/fold/loops.h"
#include "core/range.h"
#include "graph/fold_bounds.h"
#include "graph/gaussian_form.h"

namespace lanefold::detail::cpu {

/// What a sum may leave out in all, as a part of the sum of its terms' magnitudes. It is a
/// twentieth of the error bound.
template <class T>
inline constexpr double kLeftOut = sizeof(T) == 4 ? 5e-7 : 5e-15;

/// The tree tests this many boxes or columns at once. They lie as [value][kGroup].
inline constexpr int64_t kGroup = 32;

/// A window of the grid is a whole number of these blocks of nodes.
inline constexpr int kWindowBlock = 13;
/// Along the last axis windows start at multiples of this, and are rounded up to whole vectors.
inline constexpr int kWindowStep = 4;
template <class T>
inline constexpr int kWindow = sizeof(T) == 4 ? kWindowBlock : 2 * kWindowBlock;
template <class T>
inline constexpr int kLastWindow = sizeof(T) == 4 ? 16 : 32;
/// The variance of a window's Gaussian, in nodes. grid/grid.cc has the reasons.
template <class T>
inline constexpr double kWindowVariance = sizeof(T) == 4 ? 0.92 : 1.9;

struct GridAxis {
  /// -1 for an axis of one node. Features in which all points are the same have no axis.
  int feature = -1;
  /// Node `i` is at (origin + i) * step, which is exact in float64.
  double step = 1;
  double origin = 0;
  int64_t nodes = 1;
  /// In nodes.
  double lengthscale = 1;
};

template <class T>
struct GridPoint {
  /// From the window's first node along each axis, in nodes.
  std::array<T, 3> offset;
  /// That node's place in the grid.
  int32_t corner;
  /// The place of its cell in a grid with half as many nodes along each axis.
  int32_t cell;
  int32_t number;
};

/// Some points, by planes and with equal corners together, and a value for each: `spread` reads
/// them by the points' numbers, and `gather` writes them in the points' order.
template <class T>
struct WindowArgs {
  std::span<const GridPoint<T>> points;
  T* values;
  T* grid;
  /// Of the nodes along each axis. It is 1 along the first axes if there are fewer than three.
  std::array<int64_t, 3> shape;
  /// For `spread`: what rounding has taken from each node, the part of the first axis that it adds
  /// to, and what it makes of a value.
  T* lost = nullptr;
  Range planes = {0, 0};
  T factor = 1;
  bool takes_magnitudes = false;
};

template <class T>
struct FixedLoops {
  /// A bit for each of kGroup values that is above 0.
  uint32_t (*bits_of)(const T* values);
  /// Copies the chosen of a group's columns to the start of rows that are `pitch` apart, and
  /// counts them. It may write kGroup values to each.
  int (*keep)(uint32_t chosen, const T* group, int64_t values, T* to, int64_t pitch);
  /// The ends of `values` runs of `width` numbers, as graph::Interval::stored takes them. They go
  /// `stride` apart, each low end before its high one. `width` is a whole number of vectors.
  void (*enclose)(const T* from, int64_t width, int64_t values, T* ends, int64_t stride);

  /// Gives the first nodes of the points' windows along one axis, and their offsets from those.
  void (*place)(const T* values, int64_t count, const GridAxis& axis, bool is_last, int32_t* firsts,
                T* offsets);
  void (*spread)(const WindowArgs<T>& args);
  void (*gather)(const WindowArgs<T>& args);
  /// to[i] = the sum over t of taps[t] * from[t * stride + i], for a multiple of 16 values.
  void (*filter)(const T* from, int64_t stride, std::span<const T> taps, T* to, int64_t count);
};

template <class T>
FixedLoops<T> fixed_loops(CpuTarget target);

struct SkipLoops {
  graph::FoldBounds bounds;
  /// Their blocks are a group, the results, and the singles. A call takes `test_width` of a group.
  Made<LaneKernel> test_boxes = {};
  Made<LaneKernel> test_columns = {};
  int64_t test_width = 0;
  /// Its second block has the limits, and its third the other inputs.
  Made<LaneKernel> raise_limits = {};

  std::optional<graph::GaussianForm> gaussian = std::nullopt;
  /// By Side. The first block of the rows' loop is a chunk's, and that of the columns' is the
  /// values in a panel. The second block has the results.
  std::array<Made<LaneKernel>, 2> open_gaussian = {};
  /// Its second block has the moments, and then the sums.
  Made<LaneKernel> join_moments = {};

  CpuTarget target = CpuTarget::kBaseline;
};

/// From the cache.
std::shared_ptr<const SkipLoops> skip_loops(const graph::FoldCode& code, const FoldLoops& loops,
                                            DType computed, const Machine& machine);

}  // namespace lanefold::detail::cpu
