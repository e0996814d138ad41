// An index that has changed, or is filtered, is a list of segments that never change, and a mask
// for each. A change gives a new operand that shares them, so a search beside it sees all of it or
// none.
#pragma once

#include "ops/search/search.h"

namespace lanefold::detail {

struct Segment {
  /// For each row, the version that removed it, or 0. Later versions write here too, so removing a
  /// row copies nothing. `latest` is the last of those versions.
  struct Removals {
    explicit Removals(int64_t rows) : versions(rows) {}

    std::vector<std::atomic<uint32_t>> versions;
    std::atomic<uint32_t> latest = 0;
  };

  ConstView points;
  /// They rise. If there is no list, they count up from the first.
  int64_t first_id = 0;
  std::shared_ptr<const std::vector<int64_t>> ids = nullptr;
  std::shared_ptr<Removals> removals = nullptr;
  uint32_t version = 0;
  int64_t removed = 0;
  /// Under a filter: a flag for each row, and how many are set.
  std::shared_ptr<const std::vector<uint8_t>> allowed = nullptr;
  int64_t allowed_count = 0;
  /// Its points are a file's, and may not fit in memory.
  bool is_mapped = false;

  int64_t rows() const { return points.spec.shape.from_end(2); }
  int64_t left() const { return rows() - removed; }
  int64_t most_shown() const { return allowed ? std::min(allowed_count, left()) : left(); }
  int64_t id_of(int64_t row) const { return ids ? (*ids)[row] : first_id + row; }
  /// -1 if it has no such row.
  int64_t row_of(int64_t id) const;
  ColumnMask mask() const;
};

struct Segments {
  /// At least one, in the order of their ids.
  std::vector<Segment> all;
  int64_t next_id = 0;

  bool is_filtered() const { return all[0].allowed != nullptr; }
  /// Whether the rows are those of one tensor, and their ids are their numbers.
  bool is_whole() const { return all.size() == 1 && all[0].left() == next_id; }
};

/// Any points are one segment.
Segments segments_of(const ConstView& points);
/// A copy of the rows that some segments show, with no structure.
Segment joined(std::span<const Segment> segments);
/// Writes the dense rows that they show, one after another.
void copy_shown(std::span<const Segment> segments, std::byte* to);
/// With `under_filter` false, those of all rows that are left.
std::vector<int64_t> shown_ids(std::span<const Segment> segments, bool under_filter = true);

/// What preparing new segments runs under.
struct Upkeep {
  Machine machine = this_machine();
  RunOptions options = {};
};

// Each of these gives a new operand, and leaves the old one as it is. `index` is what `indexed` or
// one of them gave.
ConstView with_points(const ConstView& index, const ConstView& points, const Upkeep& upkeep = {});
/// `ids` are int64. Throws ValueError for one that is not there.
ConstView without_ids(const ConstView& index, const ConstView& ids, const Upkeep& upkeep = {});
/// For an index that was stored: its rows get these ids.
ConstView renumbered(const ConstView& index, const ConstView& ids, int64_t next_id, bool is_mapped);

/// `search_of` gives the search of the call's x1 and one segment.
Planned plan_segments(const Call& call, const std::shared_ptr<const Consumer>& consumer,
                      const std::function<Search(const Call&)>& search_of);

}  // namespace lanefold::detail
