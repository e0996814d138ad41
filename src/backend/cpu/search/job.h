// What planning hands to a search, and what one run of it shares between its workers.
#pragma once

#include "backend/cpu/pair_driver.h"
#include "backend/cpu/pairwise/job.h"
#include "backend/cpu/search/exact.h"
#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/row_reader.h"
#include "spatial/postings.h"

namespace lanefold::detail::cpu {

enum class SourceKind : uint8_t {
  kAll,
  kFloatTree,
  kDoubleTree,
  /// The screen, with each point rounded to bytes.
  kCodes,
  /// The screen without byte codes, for queries too few to repay them.
  kRows,
  kBits,
  /// Sparse rows, through their postings or filled out.
  kPostings,
  kFilled
};

inline bool is_tree(SourceKind source) {
  return source == SourceKind::kFloatTree || source == SourceKind::kDoubleTree;
}

/// Calls `visit.operator()<U>()` with the type of the coordinates, if the source is a tree.
void with_tree(SourceKind source, auto visit) {
  if (source == SourceKind::kFloatTree) visit.template operator()<float>();
  if (source == SourceKind::kDoubleTree) visit.template operator()<double>();
}

struct PreparedClouds : PreparedPoints {
  SourceKind source = SourceKind::kAll;
  spatial::CodeForm code_form = spatial::CodeForm::kBytes;
  std::shared_ptr<std::byte> structures;
  std::shared_ptr<const spatial::Postings> postings;
};

/// In cycles. With them a source can tell when it costs more than it saves.
struct Prices {
  /// For one pair: by brute force, in the screen's quick sum, and alone in the exact kernel.
  double tiled = 0;
  double compared = 0;
  double exact = 0;
  /// How much dearer brute force is for the queries that give way than as a plan of its own.
  double grouping = 1;

  /// For one query's k nearest.
  double brute_force(double points, double k) const {
    return (points * tiled) + (k > 0 ? 250 * k * std::log(1 + (points / k)) : 0);
  }
};

struct SearchJob {
  Search search;
  CpuTarget target;
  RowReader queries{search, Search::kQueries, target};
  RowReader points{search, Search::kPoints, target};
  Codec result_codec{search.dtype, compute_dtype(search.dtype), target};
  ScanLoop scan = scan_for(compute_dtype(search.dtype), target);
  Prices prices = {};
  SourceKind source = SourceKind::kAll;
  spatial::CodeForm code_form = spatial::CodeForm::kBytes;
  /// Takes the place of a tree that would cost more than `rival_cycles` for each query.
  std::optional<SourceKind> rival = std::nullopt;
  double rival_cycles = 0;
  int workers = 1;
  /// Brute force under a compiled metric uses `tiles`. All else uses `exact`.
  std::optional<DistanceJob> tiles = std::nullopt;
  ExactKernels exact = {};
  /// The same search by brute force, in case the source fails.
  std::shared_ptr<const Executable> brute_force = nullptr;
  const PreparedClouds* prepared = nullptr;
  PairTasks tasks = {};

  const Embedding& embedding() const { return search.embedding.value(); }
  const Clouds& clouds() const { return search.clouds; }
  bool is_double() const { return search.dtype == DType::kFloat64; }
  int64_t splits() const { return tasks.splits(clouds()); }
  /// The longest list.
  int64_t most_kept() const { return std::min(search.demand().k, clouds().columns); }
  /// The longest list after one split.
  int64_t split_length() const { return std::min(most_kept(), tasks.split_columns); }
  bool keeps_pairs() const { return search.demand().kept == Consumer::Demand::Kept::kFills; }
  /// Kept pairs are handed over in long blocks, so that most rows need only one.
  int64_t capacity_for(int64_t k) const { return keeps_pairs() ? 200 : Query::capacity_for(k); }
  /// The entries of all the lists that a worker holds at once.
  int64_t group_entries() const {
    const int64_t longest = capacity_for(most_kept());
    const int64_t wanted = saturating_mul(longest, tasks.rows);
    return std::max(longest, std::min(wanted, int64_t{1} << (tiles ? 18 : 15)));
  }
};

/// Tells when a screen fails for so many queries that it is quicker to start again by brute force.
class Verdict {
 public:
  explicit Verdict(const SearchJob& job) : job_(job) {}

  bool is_reached() const { return is_reached_; }
  /// The first groups of a short search are small, so that a failure costs little.
  int64_t most_queries() const;
  void hear(std::span<const Query> queries);

 private:
  const SearchJob& job_;
  std::atomic<int64_t> heard_ = 0;
  std::atomic<int64_t> failed_ = 0;
  std::atomic<bool> is_reached_ = false;
};

/// In the order of a tree, a query's row is kept in the low bits of a word and its leaf above them.
inline constexpr int kRowBits = 36;

/// What a query has after one split of the columns, beside its entries.
struct SplitState {
  int64_t size;
  int64_t counted;
  KeptBlock* last_block;
};

struct SearchRun {
  const SearchJob& job;
  SourceKind source;
  HostOperands operands = {};
  /// The trees or codes of all clouds.
  std::byte* structures = nullptr;
  std::shared_ptr<const spatial::Postings> postings = nullptr;
  /// For each position, the query that it stands for. Null if the queries keep their order.
  const uint64_t* order = nullptr;
  /// As [row number][split], where there are several splits.
  SplitState* split_states = nullptr;
  Neighbour* split_entries = nullptr;
  /// Null unless brute force may take over.
  Verdict* verdict = nullptr;
};

inline std::shared_ptr<const spatial::Postings> postings_of(const Search& search) {
  return std::make_shared<const spatial::Postings>(*search.sparse[Search::kPoints],
                                                   search.sparse_metric.value());
}

/// What a source keeps for the points.
spatial::Footprint kept_footprint(const SearchJob& job, SourceKind source);

int64_t workspace_bytes(const SearchJob& job);
void run(const SearchJob& job, const RunArgs& args);
/// Only builds the structures, at the start of the workspace, and returns the source that it chose.
SourceKind prepare(const SearchJob& job, const OperandPointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
