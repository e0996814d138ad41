// The inner loops of the tree and the screen, for each instruction set.
#pragma once

#include <array>
#include <cstddef>

#include "backend/cpu/clusters/centre_scan.h"
#include "lanefold/detail/core/machine.h"
#include "schedule/consumer.h"
#include "spatial/codes.h"
#include "spatial/embedding.h"
#include "spatial/tree.h"

namespace lanefold::detail::cpu {

using spatial::kMostLeafPoints;
using spatial::PanelEnd;
using spatial::Ranked;
using spatial::RankLoop;
using spatial::Rounded;
using spatial::Tree;

/// A smaller sum may have underflowed, so the metric's kernel may compute it again with scaling.
template <class T>
inline constexpr double kLeastExact = sizeof(T) == 4 ? 0x1p-70 : 0x1p-900;
/// Coordinates and norms between these have squares that neither underflow nor overflow, and that
/// no kernel rescales for being large.
template <class U>
inline constexpr double kTinyNorm = sizeof(U) == 4 ? 0x1p-55 : 0x1p-480;
template <class U>
inline constexpr double kHugeNorm = sizeof(U) == 4 ? 0x1p49 : 0x1p399;

/// The lanes of the widest vector.
inline constexpr int kMostLanes = 16;

/// Queries that are near each other walk the tree together, one in each lane. A pair's value is
/// its norm, or for Norm::kSquares the square of that.
template <class U>
struct Packet {
  /// One vector for each dimension.
  U* coordinates;
  U* periods;
  /// One vector. A lane wants only values up to its limit, which is negative if the lane is idle.
  U* limits;
  /// Vectors of values, and of their points' positions.
  U* values;
  typename Tree<U>::Word* positions;
  /// A vector of the lanes' own groups, if there are groups.
  Groups groups = {};
  typename Tree<U>::Word* own_groups = nullptr;
  /// `nearest` leaves out the points that this hides. The tree's rows start at that column.
  const ColumnMask* mask = nullptr;
  int64_t first_column = 0;
  /// The points and boxes that were looked at.
  int64_t work = 0;
  /// A walk is abandoned once `work` is above it.
  int64_t most_work = INT64_MAX;

  // For `nearest`, which lists the k + 1 least values, and the positions of the first k. As the
  // k-th falls to the norm N, it lowers the limit to the norm N * stretch + slack.
  int64_t k = 0;
  U stretch = 1;
  U* slacks = nullptr;

  // For `within`. It lists one position and one mask of lanes for each vector of values, and hands
  // them over before more than `batch` are listed. Of equal rows it lists only the first
  // `most_copies`.
  static constexpr int64_t kBatch = 512;
  int64_t batch = kBatch;
  uint32_t* masks = nullptr;
  int64_t most_copies = 0;
  void (*hand_over)(void* context, int64_t count) = nullptr;
  void* context = nullptr;
  /// `count` is `within`, but adds values up to these to `counts`, and does not list them.
  U* certain = nullptr;
  typename Tree<U>::Word* counts = nullptr;
  /// A lane may stop counting at this.
  int32_t enough = INT32_MAX;
  /// As in TreeBounds.
  bool gives_bits = false;
};

/// The listed pairs of a packet that need no second look, while they are dealt to its lanes.
template <class U>
struct Deal {
  static constexpr size_t kRoom = Packet<U>::kBatch + kMostLanes;

  /// Of the tree's cloud.
  int64_t first_column;
  /// For each listed point: its column, and the lanes that it is surely a pair of.
  int64_t count;
  std::array<uint32_t, kRoom> columns;
  std::array<uint32_t, kRoom> masks;
  /// The results of the latest loop: places among the listed points, and one lane's pairs.
  std::array<uint32_t, kRoom> places;
  std::array<uint32_t, kRoom> own_columns;
  std::array<U, kRoom> own_values;
};

struct LaneWants {
  /// As in a Query.
  int64_t self;
  int64_t first_column;
  bool values;
  bool roots;
};

template <class U>
struct TreeLoops {
  void (*nearest)(const Tree<U>& tree, Packet<U>& packet);
  void (*within)(const Tree<U>& tree, Packet<U>& packet);
  void (*count)(const Tree<U>& tree, Packet<U>& packet);
  /// Moves the pairs whose values are from `least` to the packet's `certain` from its masks to the
  /// deal. Lists the places of the points that have other pairs, and returns their count.
  int64_t (*set_aside)(const Tree<U>& tree, const Packet<U>& packet, int64_t count, U least,
                       Deal<U>& deal);
  /// Returns the count of the lane's pairs.
  int64_t (*take_lane)(const Packet<U>& packet, int lane, LaneWants wants, Deal<U>& deal);
  int lanes;
};

template <class U>
TreeLoops<U> tree_loops(const Embedding& embedding, CpuTarget target);

template <class U>
RankLoop<U> rank_loop(CpuTarget target);

struct BitScan {
  static constexpr int64_t kWhole = 1 << 20;

  const std::byte* query;
  const std::byte* points;
  int64_t stride;
  int64_t bytes;
  int64_t end;
  /// Of kWhole: the most that the differing bits may be.
  int64_t share = kWhole;
};

/// The first row from this one on that is near enough, or `end`. `counts` gets its bits that
/// differ, and those that either row has.
using BitLoop = int64_t (*)(const BitScan& args, int64_t row, std::array<int64_t, 2>& counts);

BitLoop bit_loop(bool is_share_of_union, CpuTarget target);

/// A pair is discarded if
///   base * per_base + remainder * per_remainder + product of codes * step * per_product > limit.
struct ScreenRow {
  /// The query's codes, shifted to be above 0.
  const uint8_t* codes;
  float per_base;
  float per_remainder;
  float per_product;
  float limit;
  /// Added to each product of codes.
  int32_t offset = 0;
};

struct ScreenArgs {
  static constexpr int64_t kRows = 4;
  /// The most points in one call. All queries meet one block before the next is read.
  static constexpr int64_t kBlock = 16 * PanelEnd::kPoints;

  const ScreenRow* rows = nullptr;
  int64_t row_count = 0;
  const std::byte* panels;
  int64_t panel_count;
  /// As in Panels.
  int64_t runs;
  /// From `screen`: the pairs that are left, for each row and then each panel.
  uint16_t* masks = nullptr;
  /// From `estimate`: the left side of the test, for each row and then each point.
  float* values = nullptr;
  /// The panels that are read after these, or null if these are in a cache.
  const std::byte* next_panels = nullptr;
  /// For panels that have no runs: kBlock products of codes for each row.
  const int32_t* products = nullptr;
};

/// A block of points under CodeForm::kInRows.
struct ByteRows {
  const std::byte* first;
  int64_t stride;
  int64_t count;
  /// The next block, and its points.
  const std::byte* next;
  int64_t next_count;
  int64_t features;
  const int8_t* centre;

  /// Past the end it goes on into the next block.
  const std::byte* at(int64_t point) const {
    return point < count ? first + (point * stride)
                         : next + (std::min(point - count, next_count - 1) * stride);
  }
};

using ScreenLoop = void (*)(const ScreenArgs& args);

/// A bit for each point of a block.
using Marks = std::array<uint64_t, ScreenArgs::kBlock / 64>;

template <class T>
struct ScreenLoops {
  /// The sum of squared differences.
  T (*differences)(const T* x, const T* y, int64_t count);
  /// Such sums from some points to all of a few centres.
  void (*scan_centres)(CentreScan<T>& scan);
  /// The sums of x * y and of y * y.
  std::array<T, 2> (*products)(const T* x, const T* y, int64_t count);
  /// Writes `row * factor - centre`, padded to a multiple of kMostLanes. Returns the largest
  /// magnitude, or a floor that keeps all that is made from it far from underflow.
  float (*centred)(const T* row, T factor, const T* centre, int64_t count, float* values);
  /// Rounds those values to multiples of `step`, from -largest to largest.
  Rounded (*round)(const float* values, int64_t count, float step, int largest, int8_t* codes);
  /// Writes the codes of the panel that starts at a point.
  void (*turn)(const ByteRows& rows, int64_t first, std::byte* panel);
  void (*multiply)(const ByteRows& rows, const uint8_t* query, int32_t* products);
  ScreenLoop screen;
  ScreenLoop screen_coarsely;
  ScreenLoop estimate;
  ScreenLoop screen_estimates;
  /// Marks the `wanted` least of one row's estimates, and perhaps a few more.
  Marks (*mark_least)(const float* values, int64_t panel_count, int64_t wanted);
  /// What a query's codes are shifted by. They are smaller in magnitude.
  int shift;
};

template <class T>
ScreenLoops<T> screen_loops(CpuTarget target);

}  // namespace lanefold::detail::cpu
