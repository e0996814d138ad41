// All pairs as a source, for a compiled metric. It computes a tile of sums, and takes the root only
// of the few that a query may want.
#pragma once

#include "backend/cpu/pairwise/distance_tile.h"
#include "backend/cpu/search/offer_all.h"
#include "backend/cpu/search/query_group.h"
#include "lanefold/detail/expr/basic.h"

namespace lanefold::detail::cpu {

template <class T>
class TileSource {
 public:
  TileSource(const SearchRun& run, Arena& arena)
      : tiles_(run.job.tiles.value()),
        demand_(run.job.search.demand()),
        scan_(run.job.scan),
        degree_(tiles_.promises.root_degree),
        // Twice the error bound of a float32 root.
        margin_(1 + (2e-5 * std::max(1.0, 1 / degree_))),
        sum_margin_(std::pow(margin_, degree_) - 1),
        folder_(tiles_, arena),
        tile_(tiles_, arena),
        results_(arena.take<T>(tiles_.tile_columns)),
        limits_(arena.take<T>(run.job.tasks.rows)) {}

  void feed(QueryGroup& group, const Cloud& cloud, Range columns) {
    const std::span<Query> queries = group.queries();
    columns = group.wanted_of(columns, tiles_.panel_width());
    const PairPointers data{cloud.operand(Search::kQueries), cloud.operand(Search::kPoints)};
    std::ranges::transform(queries, limits_, [&](const Query& query) { return sum_limit(query); });
    for (int64_t across = 0; across < columns.count && !queries.empty();
         across += tiles_.tile_columns) {
      if (std::ranges::all_of(queries, &Query::has_enough)) break;
      const Range piece = columns.piece(across, tiles_.tile_columns);
      for (size_t first = 0, end = 0; first < queries.size(); first = end) {
        end = strip_end(queries, first);
        const int64_t top = queries[first].row;
        const Tile<T> sums =
            tile_.sums_of({data, {top, queries[end - 1].row + 1 - top}, piece}, folder_);
        for (size_t i = first; i < end; ++i) {
          const int64_t row = queries[i].row;
          screen_row(queries[i], limits_[i], {data, {row, 1}, piece}, sums.row(row - top), across);
        }
        note_work(static_cast<int64_t>(end - first) * piece.count, 0);
      }
    }
    group.note_progress(std::ssize(queries) * columns.count);
  }

 private:
  // A tile's rows are neighbours, so it bridges short runs of rows that have no query.
  size_t strip_end(std::span<const Query> queries, size_t first) const {
    size_t end = first + 1;
    while (end < queries.size() && queries[end].row - queries[end - 1].row <= 4 &&
           queries[end].row - queries[first].row < tiles_.tile_rows)
      ++end;
    return end;
  }

  // The query wants no pair whose sum reaches this. It is kept above the sums that may have
  // underflowed, since their true distances are unknown until they are finished.
  T sum_limit(const Query& query) const {
    const double bound = query.bound.distance();
    if (degree_ == 0) return kInfinity<T>;
    if (bound < 0) return std::nextafter(static_cast<T>(bound), kInfinity<T>);
    const double worst = (bound + std::numeric_limits<T>::denorm_min()) * margin_;
    const double limit = degree_ == 1   ? worst
                         : degree_ == 2 ? worst * worst
                                        : std::pow(worst, degree_);
    return limit < kLargest<T> / 4 ? static_cast<T>(std::max(limit, kLeastExact<T>)) : kInfinity<T>;
  }

  // A `sum_limit` from one tile alone, which keeps the work low where each column is nearer than
  // the last. The sums are dealt into groups, and k pairs are within the k-th least of their
  // minima.
  T tile_limit(const Query& query, const T* sums, int64_t count) const {
    constexpr int64_t kLanes = 16;
    const int64_t needed = query.k + (query.self >= 0 ? 1 : 0);
    const int64_t groups = round_up(needed + (needed / 2), kLanes);
    std::array<T, 16 * kLanes> least;  // NOLINT(*-member-init)
    // Below degree 1 the roots of unequal sums may overflow or underflow, and then tie.
    if (degree_ < 1 || query.is_masked() || groups > std::ssize(least) || 3 * groups > count)
      return kInfinity<T>;
    std::fill_n(least.begin(), groups, kInfinity<T>);
    for (int64_t at = 0; at < count; at += groups) {
      for (int64_t i = 0, end = std::min(groups, count - at); i < end; ++i)
        least[i] = sums[at + i] < least[i] ? sums[at + i] : least[i];
    }
    std::nth_element(least.begin(), least.begin() + needed - 1, least.begin() + groups);
    const double sum = least[needed - 1];
    const double limit = sum + (std::abs(sum) * sum_margin_) + kLeastExact<T>;
    return limit < kLargest<T> / 4 ? static_cast<T>(limit) : kInfinity<T>;
  }

  // `seen` counts the columns that the query has met before these.
  void screen_row(Query& query, T& list_limit, PairBlock row, T* sums, int64_t seen) {
    const Range columns = row.columns;
    const int64_t width = tiles_.panel_width();
    const int64_t many_runs = list_limit == kInfinity<T> ? 0 : 2 + (query.k / 4);
    T own_limit = kInfinity<T>;
    for (int64_t at = 0, runs = 0; at < columns.count; at += row.columns.count) {
      if (runs++ == many_runs && demand_.seeks_nearest)
        own_limit = tile_limit(query, sums, columns.count);
      const T limit = std::min(list_limit, own_limit);
      // Where many columns are wanted, as early in a row, they are finished in longer runs.
      const bool is_dense = demand_.seeks_nearest
                                ? own_limit == kInfinity<T> && seen + at < 4 * width * query.k
                                : runs > 1;
      if (limit != kInfinity<T>) {
        at = scan_(sums, at, columns.count, limit);
        if (at == columns.count) break;
        at &= -width;
      }
      row.columns = columns.piece(at, is_dense || limit == kInfinity<T> ? 8 * width : width);
      tile_.finish(row, {sums + at, 0}, {results_, 0}, folder_);
      const auto before = query.bound.key;
      offer_all(query, results_, row.columns, scan_);
      if (query.bound.key != before) list_limit = sum_limit(query);
    }
  }

  const DistanceJob& tiles_;
  Consumer::Demand demand_;
  ScanLoop scan_;
  double degree_;
  double margin_;
  double sum_margin_;
  PairFolder<T> folder_;
  DistanceTile<T> tile_;
  T* results_;
  /// Each query's `sum_limit`.
  T* limits_;
};

}  // namespace lanefold::detail::cpu
