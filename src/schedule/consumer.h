// What becomes of the pairs that a search finds. A source collects each row's pairs in its Query,
// and hands them to the Consumer a block at a time. Any consumer works with any source on the host.
#pragma once

#include <atomic>
#include <functional>

#include "schedule/geometry.h"
#include "schedule/neighbour_list.h"

namespace lanefold::detail {

struct KeptBlock;
class KeptPairs;
struct Query;
class Shelf;

/// A search's operands on the host.
struct HostOperands {
  OperandPointers data;
  /// Rounds floats to the call's 16-bit dtype, and stores them `stride` bytes apart.
  std::function<void(std::span<const float> values, std::byte* to, int64_t stride)> store_halves;
  KeptPairs* kept = nullptr;
  /// As in RunArgs.
  void* state = nullptr;
};

/// Hides some columns from all rows.
struct ColumnMask {
  /// Each has an entry for each column, or is null.
  const uint8_t* allowed = nullptr;
  /// A column is hidden if its entry is from 1 to `version`. Other threads may write higher ones.
  const std::atomic<uint32_t>* removals = nullptr;
  uint32_t version = 0;
  /// At least the number of hidden columns.
  int64_t hidden = 0;

  bool shows(int64_t column) const {
    return (allowed == nullptr || allowed[column] != 0) &&
           (removals == nullptr || removals[column].load(std::memory_order_relaxed) - 1 >= version);
  }
};

/// A mask on the pairs of one cloud among itself: no row meets a column of its own group.
struct Groups {
  /// No row meets a column of this group. Only a search that takes every pair may have one.
  static constexpr int32_t kHidden = -1;
  static constexpr int32_t kMixed = -2;

  const int32_t* of_points = nullptr;
  /// For each node of the cloud's tree: the one group of its points that are not hidden, or kMixed.
  const int32_t* of_nodes = nullptr;
};

/// All threads share one consumer, so a row's state belongs in its Query.
class Consumer {
 public:
  /// What a source may leave out, beside the pairs that are beyond the search's limit.
  struct Demand {
    /// No row keeps more than this many of its nearest. If it is 0, rows keep none, and `take` gets
    /// every pair.
    int64_t k = 0;
    /// Whether many pairs are expected beyond the k-th, so that finding it first pays.
    bool seeks_nearest = false;
    /// Whether a source may add pairs to `Query::counted` in place of listing them.
    bool only_counts = false;
    /// What the search does with the run's KeptPairs. One that fills them finds a row's pairs in an
    /// order that does not depend on the threads, unless a screen finds them.
    enum class Kept : uint8_t { kIgnores, kFills, kMayRead } kept = Kept::kIgnores;
    /// For each row, a column to leave out in the place of `exclude_self`'s.
    const int64_t* own_columns = nullptr;
    /// Whether the columns before a row's own are left out too.
    bool only_later = false;
    /// If x1 is one matrix: for each of the search's rows, the row in memory that it stands for.
    const int32_t* rows = nullptr;
    Groups groups = {};
    /// A source may leave a query once its `counted` has reached this.
    int64_t enough = INT64_MAX;
    /// Under the Euclidean distance: all but the nearest may come with a lower bound on theirs.
    bool bounds_the_rest = false;
    /// It cannot go with `only_counts`.
    const ColumnMask* mask = nullptr;
    /// Whether the search is all of a `knn`, so that slabs may take the consumer's place.
    bool is_whole_knn = false;
    /// For sparse rows: their source writes every distance to the first result, and offers none.
    bool fills_matrix = false;
  };

  explicit Consumer(Demand wanted) : demand(wanted) {}
  virtual ~Consumer() = default;

  /// Runs for each split of the columns, and for their merge. It may lower the row's `places` and
  /// `limit`, and move its `results`.
  virtual void open(Query& /*query*/, const HostOperands& /*operands*/) const {}
  /// Takes the block in the row's `entries`, and leaves at most `k` there. It may lower `bound`. If
  /// a source gives way to another, the row starts again and its pairs come a second time.
  virtual void take(Query& query) const = 0;
  /// After the rows' last pairs, which may still wait in their entries.
  virtual void close(std::span<Query> /*queries*/, const HostOperands& /*operands*/) const {}

  const Demand demand;
};

/// One row of x1, while it is searched for.
struct Query : NeighbourList {
  const Consumer* consumer = nullptr;
  /// The largest distance that is kept. NaN, which sorts last, keeps all.
  double limit = NAN;
  /// The column that `exclude_self` leaves out, or -1.
  int64_t self = -1;
  /// Columns before this one are left out.
  int64_t first_column = 0;
  /// The demand's groups of the points, and its own.
  const int32_t* groups = nullptr;
  int32_t own_group = 0;
  const ColumnMask* mask = nullptr;
  int64_t counted = 0;
  /// Its features, and its place in each of the search's results.
  const std::byte* features = nullptr;
  std::array<std::byte*, 2> results = {};
  /// The neighbours that its results have room for, which may be more than there are columns.
  int64_t places = 0;
  /// Its number among all rows of x1 in C order, and among the rows of its batch entry.
  int64_t number = 0;
  int64_t row = 0;
  /// For a search that fills KeptPairs.
  Shelf* shelf = nullptr;
  KeptBlock* last_block = nullptr;

  // For sources.
  /// The group in which its latest candidates wait for their exact distances.
  int64_t group = 0;
  /// Where it lies in a tree.
  int64_t leaf = 0;
  /// Set by a source that gives way to brute force.
  bool needs_all_columns = false;
  /// Set with that flag: infinity or NaN if no distance comes before that value, and else 0.
  double least_distance = 0;

  double reach() const { return std::isnan(limit) ? HUGE_VAL : limit; }
  bool is_masked() const { return groups != nullptr || mask != nullptr; }
  bool meets(int64_t column) const {
    return column != self && column >= first_column && (mask == nullptr || mask->shows(column)) &&
           (groups == nullptr ||
            (groups[column] != own_group && groups[column] != Groups::kHidden));
  }
  bool has_enough() const { return counted >= consumer->demand.enough; }
  void offer(double distance, int64_t column) {
    const Neighbour entry = Neighbour::of(distance, column);
    if (!(entry < bound) || !meets(column)) return;
    entries[size] = entry;
    if (++size == capacity) hand_over();
  }
  void hand_over() { consumer->take(*this); }
};

/// Keeps each row's nearest k in its Query.
class ListConsumer : public Consumer {
 public:
  using Consumer::Consumer;
  void take(Query& query) const override { query.tighten(); }
};

}  // namespace lanefold::detail
