// What planning hands to a search.
#pragma once

#include "backend/cpu/search/exact.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {

/// What discards pairs before the exact kernel sees them.
enum class Filter : uint8_t {
  kNone,
  kFloatTree,
  kDoubleTree,
  /// The screen, with each point rounded to bytes.
  kCodes,
  /// The screen without those, for queries too few to repay them.
  kRows
};

inline bool is_tree(Filter filter) {
  return filter == Filter::kFloatTree || filter == Filter::kDoubleTree;
}

struct PreparedClouds : PreparedPoints {
  Filter filter = Filter::kNone;
  std::shared_ptr<std::byte> structures;
};

/// In cycles. With them a filter can tell when it costs more than it saves.
struct Prices {
  /// For one pair: by brute force, in the screen's quick sum, and alone in the exact kernel.
  double tiled = 0;
  double compared = 0;
  double exact = 0;
  /// How much dearer brute force is for a search's own groups of queries than as a plan of its own.
  double grouping = 1;

  /// For one query's k nearest.
  double brute_force(double points, double k) const {
    return (points * tiled) + (k > 0 ? 250 * k * std::log(1 + (points / k)) : 0);
  }
};

struct SearchJob {
  Search search;
  CloudGeometry geometry;
  RowReader queries;
  RowReader points;
  ExactKernels exact;
  Codec result_codec;
  CpuTarget target;
  Prices prices;
  Filter filter = Filter::kNone;
  /// Takes the place of a tree that would cost more than `rival_cycles` for each query.
  std::optional<Filter> rival = std::nullopt;
  double rival_cycles = 0;
  /// For a plain search whose filter may fail. It is faster than the job's own kernels.
  std::shared_ptr<const Executable> brute_force = nullptr;
  const PreparedClouds* prepared = nullptr;
  int workers = 1;
  int64_t task_rows = 1;
  /// With few rows, tasks share the columns, and their lists are merged at the end.
  int64_t column_groups = 1;

  const Embedding& embedding() const { return search.embedding.value(); }
  bool is_double() const { return search.dtype == DType::kFloat64; }
  /// The longest list.
  int64_t most_kept() const { return std::min(search.k, geometry.columns); }
  /// The queries that a worker holds at once, and the entries of all their lists.
  int64_t group_rows() const { return std::min<int64_t>(task_rows, 128); }
  int64_t group_entries() const {
    const int64_t longest = Query::capacity_for(most_kept());
    return std::max(longest, std::min(saturating_mul(longest, group_rows()), int64_t{1} << 15));
  }
  Entry first_bound() const { return Entry::of(search.limit.value_or(NAN), INT64_MAX); }
};

/// The structures of all clouds lie end to end, each in this many bytes.
struct Footprint {
  int64_t per_point = 0;
  int64_t per_cloud = 0;

  int64_t before(int64_t points, int64_t clouds) const {
    if (per_point == 0) return 0;
    return saturating_add(round_down(saturating_mul(points, per_point), kCacheLine),
                          saturating_mul(clouds, round_up(per_cloud, kCacheLine) + kCacheLine));
  }
  int64_t before(const Cloud& cloud) const { return before(cloud.points_before, cloud.number); }
  int64_t total(const CloudGeometry& geometry) const {
    return before(geometry.points(), geometry.clouds());
  }
};

/// Some workers, each with its own scratch memory.
struct Crew {
  int workers;
  std::byte* scratch;
  int64_t bytes;

  Crew only(int worker) const { return {1, scratch + (worker * bytes), bytes}; }

  /// Calls `work(tools, piece)` for pieces of `count`, where each worker has made its own Tools.
  template <class Tools>
  void share(const SearchJob& job, int64_t count, int64_t piece, auto work) const {
    run_tasks(workers, ceil_div(count, piece), [&](int worker, TaskQueue& queue) {
      Arena arena(only(worker).scratch);
      Tools tools(job, arena);
      for (int64_t task = 0; queue.take(task);)
        work(tools, Range{0, count}.piece(task * piece, piece));
    });
  }
};

/// What the filter keeps for the points.
Footprint kept_footprint(const SearchJob& job, Filter filter);

int64_t workspace_bytes(const SearchJob& job);
void run(const SearchJob& job, const RunArgs& args);
/// Only builds the structures, at the start of the workspace, and returns the filter that it chose.
Filter prepare(const SearchJob& job, const Search::Pointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
