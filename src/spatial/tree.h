// A k-d tree over one cloud, in memory that someone else owns. Splits are at exact medians, so its
// shape follows from the count: node 1 is the root, and node i has the children 2i and 2i + 1. Data
// on nodes is therefore a plain array, which `traverse` fills and a TreeCursor's user tests.
#pragma once

#include <functional>

#include "core/range.h"
#include "core/threads/tasks.h"
#include "spatial/footprint.h"

namespace lanefold::detail::spatial {

inline constexpr int64_t kMostLeafPoints = 32;
inline constexpr int64_t kMostTreePoints = INT32_MAX;

template <class U>
struct Ranked {
  U key;
  /// The equal keys that come before it in sorted order.
  int64_t ties;
};

/// Finds the key of a rank among keys that are not NaN, which it overwrites.
template <class U>
using RankLoop = Ranked<U> (*)(U* keys, int64_t count, int64_t rank);

/// How a tree's coordinates follow from the points of an Embedding: times `scale`, less a centre.
struct Frame {
  /// A power of two.
  double scale;
  /// The most that any point adds to the Embedding's slack.
  double slack;
  /// Whether the coordinates are the rows themselves, or their exact images in a periodic box.
  bool is_verbatim;
  /// The points in the tree. Those that are not finite are left out.
  int64_t count;
};

/// The root's is 0.
inline int level_of(int64_t node) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(node))) - 1;
}

/// Visits each leaf, and each other node both before and after its children. Workers take whole
/// subtrees.
void traverse_nodes(int depth, int workers, auto before, auto at_leaf, auto after) {
  const auto on_level = [&](int level, auto visit) {
    const int64_t first = int64_t{1} << level;
    for_each_task(workers, first, [&](int64_t task) { visit(first + task); });
  };
  // NOLINTNEXTLINE(misc-no-recursion): the tree is balanced.
  const auto subtree = [&](const auto& self, int64_t node) -> void {
    if (node >> depth != 0) return at_leaf(node);
    before(node);
    self(self, 2 * node);
    self(self, (2 * node) + 1);
    after(node);
  };
  const int shared = workers > 1 ? std::min(depth, ceil_log2(workers) + 2) : 0;
  for (int level = 0; level < shared; ++level) on_level(level, before);
  on_level(shared, [&](int64_t node) { subtree(subtree, node); });
  for (int64_t node = (int64_t{1} << shared) - 1; node > 0; --node) after(node);
}

/// U is the type of a coordinate. A position counts points in the tree's order.
template <class U>
struct Tree {
  /// An integer as wide as a coordinate.
  using Word = std::conditional_t<sizeof(U) == 4, int32_t, int64_t>;
  /// What a node holds after the low and the high corner of its box. kAxis is a Word, and is
  /// negative if all the node's rows are the same.
  enum : uint8_t { kSplit, kAxis, kFields };
  /// The queries that `find_leaves` takes at once, to hide each other's waits for memory.
  static constexpr int64_t kTogether = 8;

  static Footprint footprint(int64_t dimensions);
  /// The memory that only `split` needs.
  static Footprint spare_footprint(int64_t dimensions) {
    return {(dimensions + 2) * int64_t{sizeof(U)}, 0};
  }

  /// The tree of a cloud of `rows` points. It is empty until `split` builds it, or `load` opens one
  /// that this memory already holds.
  Tree(std::byte* memory, int64_t features, int64_t rows);
  /// Builds the tree. `frame` is set, and `spare` starts with a record for each of its points.
  /// `are_same` compares two rows whose coordinates are equal, unless the frame is verbatim.
  void split(U* spare, int workers, RankLoop<U> select,
             const std::function<bool(int64_t, int64_t)>& are_same);
  void load() {
    count = frame->count;
    depth = ceil_log2(ceil_div(count, kMostLeafPoints));
  }

  /// A point's coordinates and then its row, as a Word.
  U* record(int64_t position) const { return records + (position * (dimensions + 1)); }
  int64_t row(int64_t position) const { return std::bit_cast<Word>(record(position)[dimensions]); }
  U* box(int64_t node) const { return nodes + (node * ((2 * dimensions) + kFields)); }
  U& field(int64_t node, int which) const { return box(node)[(2 * dimensions) + which]; }
  int64_t axis(int64_t node) const { return std::bit_cast<Word>(field(node, kAxis)); }
  bool is_leaf(int64_t node) const { return node >> depth != 0; }
  Range positions(int64_t node) const {
    const int level = level_of(node);
    const int64_t before = count * (node - (int64_t{1} << level));
    return {before >> level, ((before + count) >> level) - (before >> level)};
  }
  /// The child on a point's side of the split. The point's coordinates are `stride` apart.
  int64_t child_towards(int64_t node, const U* point, int64_t stride) const {
    const U value = point[std::max<int64_t>(axis(node), 0) * stride];
    return (2 * node) + (value > field(node, kSplit) ? 1 : 0);
  }
  /// `points` is [dimension][kTogether].
  std::array<int64_t, kTogether> find_leaves(const U* points) const;

  void traverse(int workers, auto before, auto at_leaf, auto after) const {
    traverse_nodes(depth, workers, before, at_leaf, after);
  }

  int64_t dimensions;
  int64_t count = 0;
  int depth = 0;
  Frame* frame;
  double* centre;
  U* records;
  U* nodes;
};

/// Orders points as a k-d tree would whose nodes are aligned runs of `leaf` times a power of two.
/// Each record has `dimensions` coordinates that are not NaN, and then the point's number as a
/// Tree's Word. `records` are overwritten, and `spare` has room for as many and a key for each.
template <class U>
void order_points(U* records, U* spare, int64_t dimensions, int64_t count, int64_t leaf,
                  int workers, RankLoop<U> select, int32_t* order);

/// A depth-first walk, in which the caller tests each node and then enters or skips it.
class TreeCursor {  // NOLINT(*-member-init): the stack is written before it is read.
 public:
  int64_t node() const { return node_; }
  /// Goes to one child of the node, and leaves the other for later.
  void enter(int64_t child) { later_[size_++] = (node_ = child) ^ 1; }
  /// Leaves out all below the node. False at the end of the walk.
  bool skip() {
    if (size_ == 0) return false;
    node_ = later_[--size_];
    return true;
  }

 private:
  int64_t node_ = 1;
  int64_t size_ = 0;
  int64_t later_[64];
};

}  // namespace lanefold::detail::spatial
