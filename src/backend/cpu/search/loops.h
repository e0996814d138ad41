// The inner loops of the tree and the screen, for each instruction set.
#pragma once

#include <array>
#include <bit>
#include <cstddef>

#include "lanefold/detail/core/machine.h"
#include "schedule/embedding.h"

namespace lanefold::detail::cpu {

/// The lanes of the widest vector.
inline constexpr int kMostLanes = 16;
inline constexpr int64_t kMostLeafPoints = 32;

/// A balanced tree whose shape follows from its count. Node 1 is the root, and node i has the
/// children 2i and 2i + 1.
template <class U>
struct TreeView {
  /// As wide as a coordinate.
  using Word = std::conditional_t<sizeof(U) == 4, int32_t, int64_t>;
  /// What a node holds after the low and the high corner of its box. kAxis is a Word, and is
  /// negative if all the node's rows are the same.
  enum : uint8_t { kSplit, kAxis, kFields };

  int64_t dimensions;
  int64_t count;
  int depth;
  /// Each point's coordinates and then its row, as a Word.
  U* records;
  U* nodes;

  U* record(int64_t position) const { return records + (position * (dimensions + 1)); }
  int64_t row(int64_t position) const { return std::bit_cast<Word>(record(position)[dimensions]); }
  U* box(int64_t node) const { return nodes + (node * ((2 * dimensions) + kFields)); }
  U& field(int64_t node, int which) const { return box(node)[(2 * dimensions) + which]; }
  int64_t axis(int64_t node) const { return std::bit_cast<Word>(field(node, kAxis)); }
  bool is_leaf(int64_t node) const { return node >> depth != 0; }
  /// The position of the node's first point, or with `after` of the one after its last.
  int64_t start(int64_t node, int after = 0) const {
    const int level = static_cast<int>(std::bit_width(static_cast<uint64_t>(node))) - 1;
    return (count * (node + after - (int64_t{1} << level))) >> level;
  }
};

/// Queries that are near each other walk the tree together, one in each lane. A pair's value is
/// its norm, or for Norm::kSquares the square of that.
template <class U>
struct Packet {
  /// One vector for each dimension.
  const U* coordinates;
  const U* periods;
  /// One vector. Only values up to it matter, so it is negative in an idle lane.
  U* limits;
  /// Vectors of values, and of their points' positions.
  U* values;
  typename TreeView<U>::Word* positions;
  /// The points and boxes that were looked at.
  int64_t work = 0;
  /// A walk is abandoned once `work` is above it.
  int64_t most_work = INT64_MAX;

  // For `nearest`, which lists the k + 1 least values, and the positions of the first k. As the
  // k-th falls to the norm N, it lowers the limit to the norm N * stretch + slack.
  int64_t k = 0;
  U stretch = 1;
  const U* slacks = nullptr;

  // For `within`. It lists one position and one mask of lanes for each vector of values, and hands
  // them over before more than kBatch are listed. Of equal rows it lists only the first
  // `most_copies`.
  static constexpr int64_t kBatch = 256;
  uint32_t* masks = nullptr;
  int64_t most_copies = 0;
  void (*hand_over)(void* context, int64_t count) = nullptr;
  void* context = nullptr;
  /// `count` is `within`, but adds values up to these to `counts`, and does not list them.
  const U* certain = nullptr;
  typename TreeView<U>::Word* counts = nullptr;
};

template <class U>
struct TreeLoops {
  void (*nearest)(const TreeView<U>& tree, Packet<U>& packet);
  void (*within)(const TreeView<U>& tree, Packet<U>& packet);
  void (*count)(const TreeView<U>& tree, Packet<U>& packet);
  int lanes;
};

template <class U>
TreeLoops<U> tree_loops(const Embedding& embedding, CpuTarget target);

template <class U>
struct Ranked {
  U key;
  /// The equal keys that come before it in order.
  int64_t ties;
};

/// Finds the key of a rank among keys that are not NaN, which it overwrites.
template <class U>
using RankLoop = Ranked<U> (*)(U* keys, int64_t count, int64_t rank);

template <class U>
RankLoop<U> rank_loop(CpuTarget target);

/// A row as `step` times small whole numbers, which leaves a remainder.
struct Rounded {
  float step;
  /// Of the whole numbers, and of their squares.
  int32_t sum;
  int32_t squares;
  /// The sum of the remainder's squares. It is not finite if the row was not.
  float remainder;
};

/// 16 points. Their codes come first, in runs of 4 features for each point, and then this.
struct PanelEnd {
  static constexpr int64_t kPoints = 16;

  int32_t sums[kPoints];
  float steps[kPoints];
  float remainders[kPoints];
  float bases[kPoints];
};

/// A pair is discarded if
///   base * per_base + remainder * per_remainder + product of codes * step * per_product > limit.
struct ScreenRow {
  /// Shifted to be above 0.
  const uint8_t* codes;
  float per_base;
  float per_remainder;
  float per_product;
  float limit;
};

struct ScreenArgs {
  static constexpr int64_t kRows = 4;
  /// The most points. All queries meet one block before the next is read.
  static constexpr int64_t kBlock = 16 * PanelEnd::kPoints;

  const ScreenRow* rows;
  int64_t row_count;
  const std::byte* panels;
  int64_t panel_count;
  /// The runs of 4 features.
  int64_t runs;
  /// From `screen`: the pairs that are left, for each row and then each panel.
  uint16_t* masks;
  /// From `estimate`: the left side of the test, for each row and then each point.
  float* values;
};

/// A bit for each point of a block.
using Marks = std::array<uint64_t, ScreenArgs::kBlock / 64>;

template <class T>
struct ScreenLoops {
  /// The sum of squared differences.
  T (*differences)(const T* x, const T* y, int64_t count);
  /// The sums of x * y and of y * y.
  std::array<T, 2> (*products)(const T* x, const T* y, int64_t count);
  /// Rounds `row * factor - centre` to codes from -largest to largest. Both buffers are padded to
  /// a multiple of kMostLanes.
  Rounded (*round)(const T* row, T factor, const T* centre, int64_t count, int largest,
                   float* buffer, int8_t* codes);
  void (*screen)(const ScreenArgs& args);
  void (*estimate)(const ScreenArgs& args);
  /// Marks the `wanted` least of one row's estimates, and perhaps a few more.
  Marks (*mark_least)(const float* values, int64_t panel_count, int64_t wanted);
  /// What a query's codes are shifted by. They are smaller in magnitude.
  int shift;
};

template <class T>
ScreenLoops<T> screen_loops(CpuTarget target);

}  // namespace lanefold::detail::cpu
