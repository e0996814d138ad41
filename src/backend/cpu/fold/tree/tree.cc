// Puts both sides in the order of a k-d tree, so that the rows of a chunk are near each other, as
// are the columns of a node. The order lets the walk leave out many, and no result rests on it.
#include "backend/cpu/fold/tree/tree.h"

#include "backend/cpu/fold/tree/walker.h"
#include "backend/cpu/search/loops.h"

namespace lanefold::detail::cpu {
namespace {

using graph::FoldCode;

constexpr int64_t kPointsInTask = 2048;

// Some points in order. The strays, which are not finite, come last.
struct OrderedPoints {
  Points points;
  int64_t strays = 0;
};

template <class T>
class TreeFold {
 public:
  TreeFold(const FoldJob& job, Arena& arena)
      : job_(job),
        trees_{job, arena.take<int32_t>(job.fold.exclude_self ? job.fold.clouds.columns : 0)} {
    const Clouds& clouds = job.fold.clouds;
    const auto& axes = job.skipping->bounds.axes;
    const int64_t most = std::max(clouds.rows, clouds.columns);
    const auto width = static_cast<int64_t>(
        std::min(std::max(axes[0].size(), axes[1].size()), Survey::kMostAxes) + 1);
    orders_ = {arena.take<int32_t>(clouds.rows), arena.take<int32_t>(clouds.columns)};
    crew_ = {job.skipping_workers, nullptr, bytes_taken_by<TreeWalker<T>>(trees_)};
    crew_.scratch = arena.take<std::byte>(crew_.workers * crew_.bytes);
    // The trees take the place of the records. Two need a group more on each level than one.
    Arena trees = trees_arena_ = arena;
    for (const int64_t count : {clouds.columns, int64_t{1}}) ColumnTree<T>(job, count, 0, trees);
    records_ = arena.take<T>(most * width);
    spare_ = arena.take<T>(most * (width + 1));
    if (trees.used() > arena.used()) arena = trees;
  }

  bool run(const Cloud& cloud, const Survey& survey, const TreeTask& task) {
    const auto& [rows, orders_columns, tries_first, goes_on] = task;
    cloud_ = &cloud;
    OrderedPoints columns{{cloud.columns}};
    const Survey::Frame& frame = survey.frames[graph::kRowSide];
    const Survey::Frame& other = survey.frames[graph::kColumnSide];
    write_records(graph::kRowSide, rows, frame, records_);
    bool are_alike = false;
    if (orders_columns && rows.count == cloud.columns.count && frame.count == other.count) {
      write_records(graph::kColumnSide, columns.points, other, spare_);
      are_alike = std::memcmp(records_, spare_, rows.count * (frame.count + 1) * sizeof(T)) == 0;
    }
    const OrderedPoints ordered = order(graph::kRowSide, rows.count, frame);
    if (are_alike) {
      columns = ordered;
    } else if (orders_columns) {
      write_records(graph::kColumnSide, columns.points, other, records_);
      columns = order(graph::kColumnSide, cloud.columns.count, other);
    }
    const int64_t finite = cloud.columns.count - columns.strays;
    Arena arena = trees_arena_;
    trees_.columns = cloud.columns;
    trees_.finite = build(columns.points.part(0, finite), 0, arena);
    trees_.strays =
        build(columns.points.part(finite, columns.strays), ceil_div(finite, kGroup), arena);
    const Points usual = ordered.points.part(0, rows.count - ordered.strays);
    if (tries_first && !beats_brute_force(usual)) return false;
    if (!goes_on) return true;
    walk(usual);
    walk(ordered.points.part(usual.count, ordered.strays));
    return true;
  }

 private:
  using Word = typename Tree<T>::Word;
  // Coordinates of at least this size stand for -inf, inf and NaN.
  static constexpr T kStray = std::numeric_limits<T>::max() / 8;

  void share(const Pieces& pieces, auto work) const {
    crew_.template share<TreeWalker<T>>(trees_, pieces, [&](TreeWalker<T>& walker, Range piece) {
      static_cast<Sieve<T>&>(walker).chunk.open_cloud(*cloud_);
      work(walker, piece);
    });
  }

  bool beats_brute_force(const Points& rows) const {
    constexpr int64_t kChunks = 8;
    const int64_t width = job_.loops->width;
    if (rows.count < 2 * kChunks * width) return true;
    std::atomic<int64_t> work = 0;
    share({kChunks, 1}, [&](TreeWalker<T>& walker, Range chunk) {
      const int64_t middle = ((2 * chunk.first) + 1) * rows.count / (2 * kChunks);
      const RunContext::Inner uncounted;
      work += walker.fold_rows(rows.part(round_down(middle, width), width));
    });
    return work < kChunks * trees_.columns.count;
  }

  void walk(const Points& rows) const {
    const int64_t width = job_.loops->width;
    share({rows.count, std::max<int64_t>(width, 64)}, [&](TreeWalker<T>& walker, Range piece) {
      for (const auto [first, count] : piece.pieces(width))
        walker.fold_rows(rows.part(first, count));
    });
  }

  void write_records(graph::Side side, const Points& points, const Survey::Frame& frame,
                     T* records) const {
    const auto width = static_cast<int64_t>(frame.count + 1);
    const int64_t step = side == graph::kRowSide ? job_.loops->width : kSumBlock;
    share({points.count, kPointsInTask}, [&](Sieve<T>& sieve, Range piece) {
      for (const Range block : piece.pieces(step)) {
        const Points some = points.part(block.first, block.count);
        side == graph::kRowSide ? sieve.chunk.open_rows(some) : sieve.chunk.open_columns(some);
        T* const first = records + (block.first * width);
        for (size_t k = 0; k < frame.count; ++k) {
          const auto [value, centre, scale] = frame.axes[k];
          const T* const values = side == graph::kRowSide
                                      ? sieve.chunk.part(FoldCode::kRow) + (value * step)
                                      : sieve.chunk.column_value(value);
          for (int64_t i = 0; i < block.count; ++i) {
            const double coordinate = (values[i] - centre) * scale;
            first[(i * width) + k] = std::abs(coordinate) < kStray ? static_cast<T>(coordinate)
                                     : std::isnan(coordinate)      ? 2 * kStray
                                     : coordinate > 0              ? kStray
                                                                   : -kStray;
          }
        }
        for (int64_t i = 0; i < block.count; ++i)
          first[(i * width) + frame.count] = std::bit_cast<T>(static_cast<Word>(some[i]));
      }
      note_work(0, piece.count * width);
    });
  }

  // Strays are ordered too, so that those which are alike share their boxes.
  OrderedPoints order(graph::Side side, int64_t count, const Survey::Frame& frame) const {
    const auto dimensions = static_cast<int64_t>(frame.count);
    const int64_t width = dimensions + 1;
    int32_t* const numbers = orders_[side];
    int64_t strays = 0;
    for (int64_t i = 0; i < count; ++i) {
      const T* const record = records_ + (i * width);
      T largest = 0;
      for (int64_t k = 0; k < dimensions; ++k) largest = std::max(largest, std::abs(record[k]));
      if (dimensions == 0) numbers[i] = static_cast<int32_t>(std::bit_cast<Word>(record[0]));
      if (largest >= kStray)
        std::copy_n(record, width, spare_ + (strays++ * width));
      else if (strays > 0)
        std::copy_n(record, width, records_ + ((i - strays) * width));
    }
    std::copy_n(spare_, strays * width, records_ + ((count - strays) * width));
    for (const Range run : {Range{0, count - strays}, Range{count - strays, strays}}) {
      if (dimensions == 0 || run.count == 0) continue;
      spatial::order_points(records_ + (run.first * width), spare_, dimensions, run.count,
                            std::min(job_.loops->width, kGroup), crew_.workers,
                            rank_loop<T>(job_.skipping->target), numbers + run.first);
    }
    return {{{0, count}, numbers}, strays};
  }

  ColumnTree<T> build(const Points& columns, int64_t leaves_before, Arena& arena) const {
    const ColumnTree<T> tree(job_, columns.count, leaves_before, arena);
    share({columns.count, kPointsInTask}, [&](Sieve<T>& sieve, Range piece) {
      for (const Range block : piece.pieces(kSumBlock)) {
        const Points some = columns.part(block.first, block.count);
        sieve.chunk.open_columns(some);
        for (int64_t first = 0; first < block.count; first += kGroup)
          fill_leaf(tree, sieve, (block.first + first) / kGroup, first, some.part(first, kGroup));
      }
      note_work(0, piece.count * sieve.column_values);
    });
    for (int level = 1; level <= tree.top; ++level) join(tree, level);
    return tree;
  }

  void fill_leaf(const ColumnTree<T>& tree, const Sieve<T>& sieve, int64_t leaf, int64_t first,
                 const Points& columns) const {
    T* to = tree.group(0, leaf);
    for (int64_t k = 0; k < sieve.column_values; ++k, to += kGroup) {
      std::copy_n(sieve.chunk.column_value(k) + first, kGroup, to);
      std::fill(to + columns.count, to + kGroup, to[0]);
    }
    for (int64_t i = 0; i < columns.count; ++i) {
      to[i] = place_of<T>(columns[i]);
      if (job_.fold.exclude_self)
        trees_.leaf_of[columns[i]] = static_cast<int32_t>(tree.first_leaf + leaf);
    }
    sieve.loops.enclose(tree.group(0, leaf), kGroup, sieve.column_values,
                        tree.group(1, leaf / kGroup) + (leaf % kGroup), kGroup);
  }

  // Completes a level of boxes. Absent children of the last group repeat its first.
  void join(const ColumnTree<T>& tree, int level) const {
    const FixedLoops<T> loops = fixed_loops<T>(job_.skipping->target);
    const int64_t members = tree.members(level);
    const int64_t ends = tree.size_of_group(level) / kGroup;
    for (int64_t child = 0; child < round_up(members, kGroup); ++child) {
      T* const boxes = tree.group(level, child / kGroup);
      for (int64_t k = 0; k < ends && child >= members; ++k)
        boxes[(k * kGroup) + (child % kGroup)] = boxes[k * kGroup];
      for (int64_t k = 0; k < ends && child < members && level > 1; k += 2)
        loops.enclose(tree.group(level - 1, child) + (k * kGroup), 2 * kGroup, 1,
                      boxes + (k * kGroup) + (child % kGroup), kGroup);
    }
  }

  const FoldJob& job_;
  CloudTrees<T> trees_;
  Arena trees_arena_;
  T* records_ = nullptr;
  T* spare_ = nullptr;
  /// By Side.
  std::array<int32_t*, 2> orders_{};
  Crew crew_{};
  const Cloud* cloud_ = nullptr;
};

}  // namespace

template <class T>
bool fold_by_tree(const FoldJob& job, const Cloud& cloud, const Survey& survey,
                  const TreeTask& task, std::byte* scratch) {
  Arena arena(scratch);
  return TreeFold<T>(job, arena).run(cloud, survey, task);
}

template <class T>
int64_t tree_bytes(const FoldJob& job) {
  return bytes_taken_by<TreeFold<T>>(job);
}

template bool fold_by_tree<float>(const FoldJob&, const Cloud&, const Survey&, const TreeTask&,
                                  std::byte*);
template bool fold_by_tree<double>(const FoldJob&, const Cloud&, const Survey&, const TreeTask&,
                                   std::byte*);
template int64_t tree_bytes<float>(const FoldJob&);
template int64_t tree_bytes<double>(const FoldJob&);

}  // namespace lanefold::detail::cpu
