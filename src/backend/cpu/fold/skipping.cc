#include "backend/cpu/fold/skipping.h"

#include "backend/cpu/backend.h"
#include "backend/cpu/fold/grid/grid.h"
#include "backend/cpu/fold/tree/tree.h"
#include "core/message.h"
#include "schedule/rehearsal.h"

namespace lanefold::detail::cpu {
namespace {

constexpr double kSurveyCycles = 2e5;

// Estimates for one cloud, in cycles of one core.
struct FoldCosts {
  FoldCosts(const FoldJob& job, int64_t row_count, int64_t column_count)
      : rows(real_of(row_count)),
        columns(real_of(column_count)),
        per_pair(job.cycles_per_pair),
        per_point(50 + (6.0 * job.fold.code->column_values())) {}

  double brute() const { return rows * columns * per_pair; }
  double building() const { return kSurveyCycles + ((rows + columns) * per_point); }
  bool may_repay() const { return brute() > 4 * kSurveyCycles && brute() > tree(0); }
  /// For a row that keeps this part of the columns. Nodes that it keeps whole need no tests.
  double tree_per_row(double kept) const {
    return (800 + (columns * kept * (1.9 - (0.8 * kept)))) * per_pair;
  }
  double tree(double kept) const { return building() + (rows * tree_per_row(kept)); }
  /// Points that fill fewer dimensions than they have axes keep fewer columns than the survey says.
  /// Only the tree itself can tell, so it is tried where that costs little.
  bool repays_a_try(const Survey& survey) const {
    return 10 * building() < brute() && tree(survey.kept_by_row) < brute();
  }
  bool repays_ordering() const { return rows * per_pair > 2 * per_point; }

  double rows;
  double columns;
  double per_pair;
  double per_point;
};

bool may_use_grid(const FoldJob& job) {
  return job.skipping->gaussian && job.fold.method != SumMethod::kTree;
}

template <class T>
class Skipper {
 public:
  Skipper(const FoldJob& job, Arena& arena)
      : job_(job), left_(arena.take<int32_t>(may_use_grid(job) ? job.fold.clouds.rows : 0)) {
    const int64_t grid = may_use_grid(job) ? bytes_taken_by<GaussianGrid<T>>(job) : 0;
    scratch_ = arena.take<std::byte>(std::max({survey_bytes<T>(job), tree_bytes<T>(job), grid}));
  }

  void require_room(const Cloud& cloud) const {
    Arena arena(scratch_);
    GaussianGrid<T> grid(job_, arena);
    if (is_empty(cloud) || !grid.open(cloud, {job_.rows_of(cloud)}) || !grid.has_finite_row() ||
        grid.layout({}))
      return;
    fail<ValueError>("kernel_matmul",
                     "method 'grid' cannot serve these points: beside their lengthscale they are "
                     "too far apart for ",
                     most_grid_nodes(job_),
                     " nodes, or too far from the origin; use 'auto' or 'tree'");
  }

  /// Gives the cloud's method. If it `runs`, it folds the cloud by any but brute force.
  SumMethod choose(const Cloud& cloud, bool runs) const {
    const bool is_forced = job_.fold.method != SumMethod::kAuto;
    const Points rows{job_.rows_of(cloud)};
    const FoldCosts costs(job_, rows.count, cloud.columns.count);
    if (is_empty(cloud) || !(is_forced || costs.may_repay())) return SumMethod::kBrute;
    const Survey survey = survey_of<T>(job_, cloud, scratch_);
    if (may_use_grid(job_) && (is_forced || is_dense_enough(survey, cloud))) {
      Arena arena(scratch_);
      GaussianGrid<T> grid(job_, arena);
      if (const auto layout = worthwhile(grid, cloud, rows, survey)) {
        if (runs) fold_by_grids(grid, *layout, cloud, survey);
        return SumMethod::kGrid;
      }
    }
    const bool is_sure = is_forced || costs.tree(survey.kept_by_chunk) < costs.brute();
    if (is_sure && !runs) return SumMethod::kTree;
    const bool is_done =
        (is_sure || costs.repays_a_try(survey)) &&
        fold_by_tree<T>(job_, cloud, survey, {rows, true, !is_sure, runs}, scratch_);
    return is_done ? SumMethod::kTree : SumMethod::kBrute;
  }

 private:
  // A layout for these rows, if that is forced or is the quickest way.
  std::optional<GridLayout> worthwhile(GaussianGrid<T>& grid, const Cloud& cloud,
                                       const Points& rows, const Survey& survey) const {
    const FoldCosts costs(job_, rows.count, cloud.columns.count);
    if (!grid.open(cloud, rows)) return std::nullopt;
    const auto layout = grid.layout({costs.building(), costs.tree_per_row(survey.kept_by_chunk)});
    const bool is_forced = job_.fold.method == SumMethod::kGrid && rows.chosen == nullptr;
    const double others = std::min(costs.tree(survey.kept_by_chunk), costs.brute());
    return layout && (is_forced || layout->cycles < others) ? layout : std::nullopt;
  }

  // Rows that lie outside a grid may be a cluster, and get another. The tree takes what is left.
  void fold_by_grids(GaussianGrid<T>& grid, const GridLayout& first, const Cloud& cloud,
                     const Survey& survey) const {
    constexpr int kMostGrids = 16;
    int32_t* const end = left_ + job_.fold.clouds.rows;
    int32_t* doubtful = end;
    Points rows{{0, 0}, left_};
    std::optional<GridLayout> layout = first;
    for (int grids = 1; layout; ++grids) {
      int32_t* outside = left_;
      grid.fold(*layout, outside, doubtful);
      rows.count = outside - left_;
      const bool goes_on =
          grids < kMostGrids && FoldCosts(job_, rows.count, cloud.columns.count).may_repay();
      layout = goes_on ? worthwhile(grid, cloud, rows, survey) : std::nullopt;
    }
    std::memmove(left_ + rows.count, doubtful, (end - doubtful) * sizeof(int32_t));
    rows.count += end - doubtful;
    const bool orders = FoldCosts(job_, rows.count, cloud.columns.count).repays_ordering();
    if (rows.count > 0) fold_by_tree<T>(job_, cloud, survey, {rows, orders}, scratch_);
  }

  // Opening the points for a grid is wasted if a row has far fewer columns than nodes in its reach.
  bool is_dense_enough(const Survey& survey, const Cloud& cloud) const {
    const double nodes = std::pow(sizeof(T) == 4 ? 28 : 68, survey.frames[0].count);
    return 32 * survey.kept_by_row * real_of(cloud.columns.count) > nodes;
  }

  bool is_empty(const Cloud& cloud) const {
    return job_.rows_of(cloud).count == 0 || cloud.columns.count == 0;
  }

  const FoldJob& job_;
  /// The rows that the grid leaves to the tree.
  int32_t* left_;
  std::byte* scratch_ = nullptr;
};

template <class T>
void skip_as(const FoldJob& job, const OperandPointers& data, std::byte* scratch, bool* is_done) {
  const Clouds& clouds = job.fold.clouds;
  Arena arena(scratch);
  const Skipper<T> skipper(job, arena);
  for (int64_t i = 0; job.fold.insists_on_grid && may_use_grid(job) && i < clouds.count(); ++i)
    skipper.require_room(clouds.at(data, i));
  const bool runs = !is_rehearsing();
  std::array<bool, 4> is_chosen{};
  for (int64_t i = 0; i < clouds.count(); ++i) {
    const SumMethod method = skipper.choose(clouds.at(data, i), runs);
    is_done[i] = method != SumMethod::kBrute;
    is_chosen[static_cast<size_t>(method)] = true;
    note_work(0, 16);
  }
  if (runs) return;
  constexpr std::string_view kNames[] = {"auto", "brute", "tree", "grid"};
  std::string names;
  for (size_t i = is_chosen.size(); i-- > 0;)
    names += is_chosen[i] ? join(names.empty() ? "" : " and ", kNames[i]) : "";
  end_rehearsal(names);
}

}  // namespace

std::string plan_skipping(FoldJob& job, const Machine& machine) {
  // With more axes a box hardly ever tells, and the bounds of a longer formula take long to make.
  constexpr size_t kMostAxes = 24;
  constexpr int64_t kMostInstructions = 4096;
  const PairFold& fold = job.fold;
  const FoldCosts costs(job, fold.clouds.rows, fold.clouds.columns);
  const bool is_auto = fold.method == SumMethod::kAuto;
  if (fold.method == SumMethod::kBrute || job.loops->spans_batch || fold.clouds.columns == 0 ||
      std::max(fold.clouds.rows, fold.clouds.columns) > kMostSkippedPoints ||
      (is_auto && (!costs.may_repay() || job.loops->cost > kMostInstructions)))
    return "brute";
  auto loops = skip_loops(*fold.code, *job.loops, compute_dtype(fold.dtype), machine);
  if (is_auto && loops->bounds.axes[graph::kColumnSide].size() > kMostAxes) return "brute";
  job.skipping = std::move(loops);
  job.skipping_workers = workers_for((costs.building() - kSurveyCycles) / 2, machine);
  if (is_auto) return may_use_grid(job) ? "grid, tree or brute" : "tree or brute";
  return may_use_grid(job) ? "grid" : "tree";
}

int64_t skipping_bytes(const FoldJob& job) {
  return job.is_double() ? bytes_taken_by<Skipper<double>>(job)
                         : bytes_taken_by<Skipper<float>>(job);
}

void fold_by_skipping(const FoldJob& job, const OperandPointers& data, std::byte* scratch,
                      bool* is_done) {
  (job.is_double() ? skip_as<double> : skip_as<float>)(job, data, scratch, is_done);
}

}  // namespace lanefold::detail::cpu
