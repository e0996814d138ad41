// Builds the tree: each node gives the lower half of its points along one axis to its first child.
#include "backend/cpu/search/tree.h"

namespace lanefold::detail::cpu {
namespace {

// Points move between the tree's records and spare ones, and keep their order. So equal points end
// in the order of their rows.
template <class U>
class Splitter {
 public:
  Splitter(const SearchJob& job, const Cloud& cloud, const Tree<U>& tree, U* spare, U* keys)
      : job_(job),
        cloud_(cloud),
        tree_(tree),
        width_(tree.dimensions + 1),
        select_(rank_loop<U>(job.target)),
        spare_(spare),
        keys_(keys) {}

  void split(int64_t node) const {
    const int64_t first = tree_.start(node);
    const int64_t count = tree_.start(node, 1) - first;
    const int64_t half = tree_.start((2 * node) + 1) - first;
    const U* const from = records_of(node) + (first * width_);
    const int64_t axis = widest_axis(from, count);
    U* const keys = keys_ + first;
    for (int64_t i = 0; i < count; ++i) keys[i] = from[(i * width_) + axis];
    const Ranked<U> middle = select_(keys, count, half);
    tree_.field(node, Tree<U>::kSplit) = middle.key;
    set_axis(node, axis);
    const auto dealer = width_ == 3   ? &Splitter::deal<3>
                        : width_ == 4 ? &Splitter::deal<4>
                                      : &Splitter::deal<0>;
    (this->*dealer)(from, records_of(2 * node) + (first * width_), count, half, axis, middle);
    note_work(0, count * width_);
  }

  void build(int64_t node) const {  // NOLINT(misc-no-recursion): it is balanced.
    if (tree_.is_leaf(node)) return finish_leaf(node);
    split(node);
    build(2 * node);
    build((2 * node) + 1);
    join(node);
  }

  void join(int64_t node) const {
    U* const box = tree_.box(node);
    const U* const low = tree_.box(2 * node);
    const U* const high = tree_.box((2 * node) + 1);
    const int64_t dimensions = tree_.dimensions;
    for (int64_t i = 0; i < dimensions; ++i) {
      box[i] = std::min(low[i], high[i]);
      box[dimensions + i] = std::max(low[dimensions + i], high[dimensions + i]);
    }
    if (tree_.axis(2 * node) < 0 && tree_.axis((2 * node) + 1) < 0 &&
        are_same(tree_.start(node), tree_.start((2 * node) + 1)))
      set_axis(node, -1);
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

  // The root's points start in the spare records.
  U* records_of(int64_t node) const {
    return std::bit_width(static_cast<uint64_t>(node)) % 2 != 0 ? spare_ : tree_.records;
  }

  void set_axis(int64_t node, int64_t axis) const {
    tree_.field(node, Tree<U>::kAxis) = std::bit_cast<U>(static_cast<typename Tree<U>::Word>(axis));
  }

  // By a sample.
  int64_t widest_axis(const U* records, int64_t count) const {
    const int64_t samples = std::min<int64_t>(count, count > 1024 ? 64 : 16);
    const int64_t apart = count / samples * width_;
    int64_t best = 0;
    U widest = 0;
    for (int64_t axis = 0; axis < tree_.dimensions; ++axis) {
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

  bool are_same(int64_t first, int64_t second) const {
    const auto row = [&](int64_t position) {
      return cloud_.points.at(cloud_.columns.first + tree_.row(position), 0).data;
    };
    const U* const point = tree_.record(first);
    return std::equal(point, point + tree_.dimensions, tree_.record(second)) &&
           (tree_.header->is_verbatim || job_.points.are_same(row(first), row(second)));
  }

  void finish_leaf(int64_t node) const {
    const int64_t first = tree_.start(node);
    const int64_t end = tree_.start(node, 1);
    if (records_of(node) == spare_)
      std::memcpy(tree_.record(first), spare_ + (first * width_),
                  (end - first) * width_ * sizeof(U));
    for (int64_t axis = 0; axis < tree_.dimensions; ++axis) {
      U low = INFINITY;
      U high = -INFINITY;
      for (int64_t position = first; position < end; ++position) {
        low = std::min(low, tree_.record(position)[axis]);
        high = std::max(high, tree_.record(position)[axis]);
      }
      tree_.box(node)[axis] = low;
      tree_.box(node)[tree_.dimensions + axis] = high;
    }
    int64_t same = first + 1;
    while (same < end && are_same(first, same)) ++same;
    set_axis(node, same < end ? 0 : -1);
  }

  const SearchJob& job_;
  const Cloud& cloud_;
  const Tree<U>& tree_;
  int64_t width_;
  RankLoop<U> select_;
  U* spare_;
  U* keys_;
};

// Squares of the points' differences must neither overflow nor underflow.
template <class U>
void choose_frame(const SearchJob& job, const Cloud& cloud, Tree<U>& tree, Placer& placer) {
  const double spread = placer.find_centre(cloud, tree.centre);
  const int exponent = spread > 0 ? std::clamp(std::ilogb(spread), -1000, 1000) : 0;
  const bool is_moderate = std::abs(exponent) <= (sizeof(U) == 4 ? 24 : 200);
  const bool keeps_rows = !job.embedding().place && (sizeof(U) == 8) == job.is_double();
  *tree.header = {0, is_moderate ? 1 : std::ldexp(1.0, -exponent), 0, keeps_rows && is_moderate};
  for (int64_t axis = 0; axis < tree.dimensions; ++axis) {
    double& middle = tree.centre[axis];
    middle =
        keeps_rows || !std::isfinite(middle * tree.header->scale) ? 0 : middle * tree.header->scale;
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
Footprint Tree<U>::spare_footprint(const SearchJob& job) {
  return {(job.embedding().dimensions + 2) * int64_t{sizeof(U)}, 0};
}

template <class U>
Tree<U>::Tree(const SearchJob& job, const Cloud& cloud, std::byte* structures, bool is_built)
    : TreeView<U>{}, job_(job) {
  Arena arena(structures + footprint(job.embedding().dimensions).before(cloud));
  this->dimensions = job.embedding().dimensions;
  header = arena.take<Header>(1);
  centre = arena.take<double>(this->dimensions);
  this->records = arena.take<U>(cloud.columns.count * (this->dimensions + 1));
  this->nodes = arena.take<U>(0);
  if (is_built) set_count(header->count);
}

template <class U>
void Tree<U>::set_count(int64_t points) {
  this->count = points;
  this->depth = ceil_log2(ceil_div(points, kMostLeafPoints));
}

template <class U>
double Tree<U>::locate(Placer& placer, const RowReader& reader, const std::byte* row, U* to,
                       int64_t stride) const {
  if (is_exact()) {
    const U* const values = placer.read<U>(reader, row);
    for (int64_t i = 0; i < this->dimensions; ++i) to[i * stride] = values[i];
    return 0;
  }
  const auto [point, slack] = placer.place(reader, row);
  for (int64_t i = 0; i < this->dimensions; ++i)
    to[i * stride] = static_cast<U>((point[i] * header->scale) - centre[i]);
  return slack;
}

template <class U>
void Tree<U>::build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                    std::byte* spare, const Crew& crew) {
  Tree tree(job, cloud, structures, false);
  const int64_t width = tree.dimensions + 1;
  U* const records = reinterpret_cast<U*>(spare);
  Arena arena(crew.scratch);
  Placer first(job, arena);
  choose_frame(job, cloud, tree, first);

  const auto is_finite = [&](const U* record) {
    return std::all_of(record, record + width - 1, [](U value) { return std::isfinite(value); });
  };
  std::atomic<bool> has_strays = false;
  std::atomic<double> slack = 0;
  crew.share<Placer>(job, cloud.columns.count, 4096, [&](Placer& placer, Range rows) {
    double most = 0;
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      U* const record = records + (row * width);
      const std::byte* const from = cloud.points.at(cloud.columns.first + row, 0).data;
      most = std::max(most, tree.locate(placer, job.points, from, record, 1));
      record[width - 1] = std::bit_cast<U>(static_cast<typename Tree::Word>(row));
      if (!is_finite(record)) has_strays = true;
    }
    for (double seen = slack; seen < most && !slack.compare_exchange_weak(seen, most);) {
    }
    note_work(0, rows.count * width);
  });
  int64_t count = has_strays ? 0 : cloud.columns.count;
  for (int64_t row = count; row < cloud.columns.count; ++row) {
    if (is_finite(records + (row * width)))
      std::memmove(records + (count++ * width), records + (row * width), width * sizeof(U));
  }
  tree.header->slack = slack;
  tree.set_count(tree.header->count = count);

  const Splitter<U> splitter(job, cloud, tree, records, records + (cloud.columns.count * width));
  const auto on_level = [&](int level, auto work) {
    run_tasks(crew.workers, int64_t{1} << level, [&](int /*worker*/, TaskQueue& queue) {
      for (int64_t task = 0; queue.take(task);) work((int64_t{1} << level) + task);
    });
  };
  const int shared = crew.workers > 1 ? std::min(tree.depth, ceil_log2(crew.workers) + 2) : 0;
  for (int level = 0; level < shared; ++level)
    on_level(level, [&](int64_t node) { splitter.split(node); });
  on_level(shared, [&](int64_t node) { splitter.build(node); });
  for (int64_t node = (int64_t{1} << shared) - 1; node > 0; --node) splitter.join(node);
}

template <class U>
void Tree<U>::find_leaves(Placer& placer, const std::byte* queries, Range positions,
                          uint64_t* order) const {
  // Several descents at once hide each other's waits for memory.
  constexpr int64_t kTogether = 8;
  const SearchAxes& rows = job_.geometry.rows;
  const int64_t first_row = positions.first % rows.size();
  U* const points = placer.template spare<U>();
  for (int64_t done = 0; done < positions.count; done += kTogether) {
    const int64_t together = std::min(kTogether, positions.count - done);
    for (int64_t i = 0; i < together; ++i) {
      locate(placer, job_.queries, queries + rows.offset(first_row + done + i, Search::kQueries),
             points + i, kTogether);
    }
    // Idle places descend too, by whatever they hold, so that the loop is unrolled.
    std::array<int64_t, kTogether> reached{};
    reached.fill(1);
    for (int level = 0; level < this->depth; ++level) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kTogether; ++i) {
        const U value = points[(std::max<int64_t>(this->axis(reached[i]), 0) * kTogether) + i];
        reached[i] = (2 * reached[i]) + (value > this->field(reached[i], Tree::kSplit) ? 1 : 0);
      }
    }
    for (int64_t i = 0; i < together; ++i)
      order[done + i] = (static_cast<uint64_t>(reached[i]) << kRowBits) + first_row + done + i;
    note_work(0, kTogether * this->dimensions);
  }
}

template class Tree<float>;
template class Tree<double>;

}  // namespace lanefold::detail::cpu
