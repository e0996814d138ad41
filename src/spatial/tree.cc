// Builds the tree: each node gives the lower half of its points along one axis to its first child.
#include "spatial/tree.h"

#include <cmath>
#include <cstring>

namespace lanefold::detail::spatial {
namespace {

// Points move between two arrays of records, and keep their order. So equal points end in the order
// of their rows.
template <class U>
class Halver {
 public:
  Halver(int64_t dimensions, RankLoop<U> select) : width_(dimensions + 1), select_(select) {}

  /// Puts the `half` lowest records first, and gives the axis and the key at which they end.
  std::pair<int64_t, U> halve(const U* from, U* to, U* keys, int64_t count, int64_t half) const {
    const int64_t axis = widest_axis(from, count);
    for (int64_t i = 0; i < count; ++i) keys[i] = from[(i * width_) + axis];
    const Ranked<U> middle = select_(keys, count, half);
    const auto dealer = width_ == 3   ? &Halver::deal<3>
                        : width_ == 4 ? &Halver::deal<4>
                                      : &Halver::deal<0>;
    (this->*dealer)(from, to, count, half, axis, middle);
    note_work(0, count * width_);
    return {axis, middle.key};
  }

 private:
  // The first `ties` points that equal the middle key go to the low half.
  template <int64_t kWidth>
  void deal(const U* from, U* to, int64_t count, int64_t half, int64_t axis,
            Ranked<U> split) const {
    const int64_t width = kWidth != 0 ? kWidth : width_;
    const auto [middle, ties] = split;
    const int64_t bytes = width * int64_t{sizeof(U)};
    const U* record = from;
    int64_t low = 0;
    int64_t i = 0;
    const auto put = [&](int64_t is_low) {
      const int64_t high = half + i - low;
      std::memcpy(bytes_of(to) + ((high + ((low - high) & -is_low)) * bytes), record, bytes);
      low += is_low;
    };
    for (int64_t left = ties; left > 0; ++i, record += width) {
      put(record[axis] <= middle ? 1 : 0);
      left -= record[axis] == middle ? 1 : 0;
    }
    for (; i < count; ++i, record += width) put(record[axis] < middle ? 1 : 0);
  }

  // Judged by a sample of the records.
  int64_t widest_axis(const U* records, int64_t count) const {
    const int64_t samples = std::min<int64_t>(count, count > 1024 ? 64 : 16);
    const int64_t apart = count / samples * width_;
    int64_t best = 0;
    U widest = 0;
    for (int64_t axis = 0; axis < width_ - 1; ++axis) {
      U low = records[((count - 1) * width_) + axis];
      U high = low;
      for (int64_t i = 0; i < samples; ++i) {
        low = std::min(low, records[(i * apart) + axis]);
        high = std::max(high, records[(i * apart) + axis]);
      }
      best = high - low > widest ? axis : best;
      widest = std::max(widest, high - low);
    }
    return best;
  }

  int64_t width_;
  RankLoop<U> select_;
};

template <class U>
void fit_box_to_points(const Tree<U>& tree, int64_t leaf) {
  const Range positions = tree.positions(leaf);
  for (int64_t axis = 0; axis < tree.dimensions; ++axis) {
    U low = INFINITY;
    U high = -INFINITY;
    for (int64_t position = positions.first; position < positions.end(); ++position) {
      low = std::min(low, tree.record(position)[axis]);
      high = std::max(high, tree.record(position)[axis]);
    }
    tree.box(leaf)[axis] = low;
    tree.box(leaf)[tree.dimensions + axis] = high;
  }
}

template <class U>
void fit_box_to_children(const Tree<U>& tree, int64_t node) {
  U* const box = tree.box(node);
  const U* const low = tree.box(2 * node);
  const U* const high = tree.box((2 * node) + 1);
  const int64_t dimensions = tree.dimensions;
  for (int64_t i = 0; i < dimensions; ++i) {
    box[i] = std::min(low[i], high[i]);
    box[dimensions + i] = std::max(low[dimensions + i], high[dimensions + i]);
  }
}

}  // namespace

template <class U>
Footprint Tree<U>::footprint(int64_t dimensions) {
  const int64_t node = ((2 * dimensions) + Tree::kFields) * int64_t{sizeof(U)};
  // Leaves are more than half full, and there are as many other nodes.
  return {((dimensions + 1) * int64_t{sizeof(U)}) + ceil_div(4 * node, kMostLeafPoints),
          (2 * node) + (8 * dimensions) + (4 * kCacheLine)};
}

template <class U>
Tree<U>::Tree(std::byte* memory, int64_t features, int64_t rows) : dimensions(features) {
  Arena arena(memory);
  frame = arena.take<Frame>(1);
  centre = arena.take<double>(dimensions);
  records = arena.take<U>(rows * (dimensions + 1));
  nodes = arena.take<U>(0);
}

template <class U>
void Tree<U>::split(U* spare, int workers, RankLoop<U> select,
                    const std::function<bool(int64_t, int64_t)>& are_same) {
  load();
  const int64_t width = dimensions + 1;
  const Halver<U> halver(dimensions, select);
  // The root's points start in the spare records.
  const auto records_of = [&](int64_t node) { return level_of(node) % 2 == 0 ? spare : records; };
  const auto set_axis = [&](int64_t node, int64_t along) {
    field(node, kAxis) = std::bit_cast<U>(static_cast<Word>(along));
  };
  const auto are_copies = [&](int64_t a, int64_t b) {
    return std::equal(record(a), record(a) + dimensions, record(b)) &&
           (frame->is_verbatim || are_same(row(a), row(b)));
  };
  const auto halve = [&](int64_t node) {
    const auto [first, size] = positions(node);
    const auto [along, middle] =
        halver.halve(records_of(node) + (first * width), records_of(2 * node) + (first * width),
                     spare + (count * width) + first, size, positions(2 * node).count);
    field(node, kSplit) = middle;
    set_axis(node, along);
  };
  const auto finish_leaf = [&](int64_t node) {
    const auto [first, size] = positions(node);
    if (records_of(node) == spare)
      std::memcpy(record(first), spare + (first * width), size * width * sizeof(U));
    fit_box_to_points(*this, node);
    int64_t copies = 1;
    while (copies < size && are_copies(first, first + copies)) ++copies;
    set_axis(node, copies < size ? 0 : -1);
  };
  const auto join = [&](int64_t node) {
    fit_box_to_children(*this, node);
    if (axis(2 * node) < 0 && axis((2 * node) + 1) < 0 &&
        are_copies(positions(node).first, positions((2 * node) + 1).first))
      set_axis(node, -1);
  };
  traverse(workers, halve, finish_leaf, join);
}

template <class U>
std::array<int64_t, Tree<U>::kTogether> Tree<U>::find_leaves(const U* points) const {
  std::array<int64_t, kTogether> reached{};
  reached.fill(1);
  for (int level = 0; level < depth; ++level) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kTogether; ++i)
      reached[i] = child_towards(reached[i], points + i, kTogether);
  }
  return reached;
}

template <class U>
void order_points(U* records, U* spare, int64_t dimensions, int64_t count, int64_t leaf,
                  int workers, RankLoop<U> select, int32_t* order) {
  const Halver<U> halver(dimensions, select);
  const int64_t width = dimensions + 1;
  const int depth = ceil_log2(ceil_div(count, leaf));
  const auto run_of = [&](int64_t node) {
    const int level = level_of(node);
    const int64_t size = leaf << (depth - level);
    const Range run = Range{0, count}.piece(std::min((node - (1 << level)) * size, count), size);
    const int64_t start = run.first * width;
    return level % 2 == 0 ? std::tuple{run, size / 2, records + start, spare + start}
                          : std::tuple{run, size / 2, spare + start, records + start};
  };
  const auto split = [&](int64_t node) {
    const auto [run, half, from, to] = run_of(node);
    if (run.count > half)
      halver.halve(from, to, spare + (count * width) + run.first, run.count, half);
    else
      std::copy_n(from, run.count * width, to);
  };
  const auto list = [&](int64_t node) {
    const auto [run, half, from, to] = run_of(node);
    for (int64_t i = 0; i < run.count; ++i)
      order[run.first + i] = static_cast<int32_t>(
          std::bit_cast<typename Tree<U>::Word>(from[(i * width) + dimensions]));
  };
  traverse_nodes(depth, workers, split, list, [](int64_t /*node*/) {});
}

template void order_points(float*, float*, int64_t, int64_t, int64_t, int, RankLoop<float>,
                           int32_t*);
template void order_points(double*, double*, int64_t, int64_t, int64_t, int, RankLoop<double>,
                           int32_t*);
template struct Tree<float>;
template struct Tree<double>;

}  // namespace lanefold::detail::spatial
