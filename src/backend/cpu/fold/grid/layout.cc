#include "backend/cpu/fold/grid/layout.h"

#include <limits>

namespace lanefold::detail::cpu {
namespace {

using graph::kColumnSide;
using graph::kRowSide;

// The error of a moment with a power follows the step, so that is finer and well within the points.
template <class T>
double step_for(double lengthscale, double width, bool is_fine) {
  double step = lengthscale / (sizeof(T) == 4 ? 2.5 : 4.5);
  if (is_fine) step = width > 0 ? std::min(step / 1.28, width / 16) : step / 1.28;
  const double unit = std::ldexp(1.0, std::ilogb(step) - 6);
  return std::floor(step / unit) * unit;
}

template <class T>
class GridPlanner {
 public:
  using Fences = std::array<Extent, 3>;

  GridPlanner(const FoldJob& job, const GridPoints<T>& points) : job_(job), points_(points) {}

  /// For the rows within the fences.
  std::optional<GridLayout> layout(const Fences& fences, const TreeCycles& tree) const {
    constexpr int kHalf = kWindow<T> / 2;
    GridLayout found{};
    std::array<int64_t, 2> left{};
    int axes = 0;
    double nodes = 1;
    for (int k = points_.form.dimensions - 1; k >= 0; --k) {
      const double lengthscale = points_.lengthscales[k];
      const double reach = kReach<T> * lengthscale;
      const Extent& columns = points_.extents[kColumnSide][k];
      const Extent near = columns.is_finite() ? fences[k].within(columns.grown(reach)) : fences[k];
      const Extent rows = found.taken[kRowSide][k] = extent_within(kRowSide, k, near, left[0]);
      if (!rows.is_finite()) return std::nullopt;
      found.taken[kColumnSide][k] = extent_within(kColumnSide, k, rows.grown(reach), left[1]);
      const Extent all = rows.with(found.taken[kColumnSide][k]);
      // Columns that are out of reach would be the only terms of a moment along a missing axis.
      const bool is_flat =
          all.width() == 0 && (!points_.form.has_powers() || all.with(columns).width() == 0);
      if (is_flat && (k > 0 || axes > 0)) continue;
      const double step = step_for<T>(lengthscale, all.width(), points_.form.has_powers());
      const double origin = std::floor(all.low / step) - kHalf - 1;
      const double count = std::ceil(all.high / step) - origin + kHalf + kWindowStep + 3;
      if (!(count <= real_of(most_grid_nodes(job_)) && std::abs(origin) < 0x1p44))
        return std::nullopt;
      // With odd multiples of a cache line, the lines of a window fall into different sets.
      const int64_t unit = axes == 0 ? 16 : 1;
      const int64_t size = (ceil_div(static_cast<int64_t>(count), unit) | 1) * unit;
      nodes *= real_of(size);
      if (nodes > real_of(most_grid_nodes(job_))) return std::nullopt;
      found.axes[2 - axes++] = {k, step, origin, size, lengthscale / step};
    }
    found.cycles = cycles_of(found, axes, left) +
                   (left[0] > 0 ? tree.once + (real_of(left[0]) * tree.per_row) : 0);
    return found;
  }

  /// The box of the largest cluster in a sample of the rows, and the gaps that end it. Empty if
  /// that has few of the rows.
  std::optional<std::pair<Fences, std::array<double, 3>>> largest_cluster() const {
    constexpr int64_t kSample = 256;
    const int64_t count = points_.ranges[kRowSide].count;
    std::array<int64_t, kSample> all{};
    for (int64_t i = 0; i < kSample; ++i) all[i] = ((2 * i) + 1) * count / (2 * kSample);
    std::span<int64_t> rows = all;
    Fences box;
    std::array<double, 3> gaps{};
    for (int k = 0; k < points_.form.dimensions; ++k) {
      const auto at = [&](int64_t row) -> double { return points_.coordinates(kRowSide, k)[row]; };
      const auto strays =
          std::ranges::remove_if(rows, [&](int64_t i) { return !std::isfinite(at(i)); });
      rows = rows.first(rows.size() - strays.size());
      if (rows.size() < kSample / 8) return std::nullopt;
      std::ranges::sort(rows, {}, at);
      std::array<double, kSample> steps{};
      for (size_t i = 1; i < rows.size(); ++i) steps[i - 1] = at(rows[i]) - at(rows[i - 1]);
      std::nth_element(steps.begin(), &steps[rows.size() / 2], &steps[rows.size() - 1]);
      gaps[k] = std::max(4 * points_.lengthscales[k], 16 * steps[rows.size() / 2]);
      std::span<int64_t> longest;
      for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
        while (end < rows.size() && at(rows[end]) - at(rows[end - 1]) <= gaps[k]) ++end;
        if (end - first > longest.size()) longest = rows.subspan(first, end - first);
      }
      rows = longest;
      box[k] = {at(rows.front()), at(rows.back())};
    }
    if (rows.size() < kSample / 8) return std::nullopt;
    return std::pair{box, gaps};
  }

 private:
  // Raises `left` to the count of the points beyond the fence.
  Extent extent_within(graph::Side side, int feature, const Extent& fence, int64_t& left) const {
    const Extent& all = points_.extents[side][feature];
    if (fence.holds(all.low) && fence.holds(all.high)) return all;
    Extent found;
    int64_t beyond = 0;
    for (const T value :
         std::span(points_.coordinates(side, feature), points_.ranges[side].count)) {
      if (found.holds(value)) continue;
      if (fence.holds(value))
        found = found.with({value, value});
      else
        beyond += std::isfinite(value) ? 1 : 0;
    }
    left = std::max(left, beyond);
    note_work(0, points_.ranges[side].count);
    return found;
  }

  double cycles_of(const GridLayout& layout, int axes, std::array<int64_t, 2> left) const {
    const graph::GaussianForm& form = points_.form;
    const double lanes = lanes_of(compute_dtype(job_.fold.dtype), job_.skipping->target);
    const double window = std::pow(kWindow<T>, axes - 1) * kLastWindow<T> / lanes;
    const double nodes = real_of(layout.axes.nodes());
    // A window of fewer axes has too little arithmetic to hide its cache misses.
    const double waiting = axes < 3 ? 700 : 0;
    // Points pay for their weights and products, and each of their windows for its memory.
    const auto pass = [&](graph::Side side, double per_vector) {
      const double count = real_of(points_.ranges[side].count - left[side]);
      const double windows = 1 / ((1 / count) + (2 * kWindowStep / nodes));
      return (count * ((0.7 * window) + (10.0 * axes * kLastWindow<T> / lanes))) +
             (windows * (((40 + window) * per_vector) + waiting));
    };
    // A node's memory is cleared, counted and mostly not in cache.
    double blur = 8 * nodes;
    for (const GridAxis& axis : std::span(layout.axes).last(axes))
      blur += nodes / lanes * (8 + std::min(2 * kReach<T> * axis.lengthscale, real_of(axis.nodes)));
    const auto moments = real_of(std::ssize(form.moments));
    // With powers the margin takes as many blurs again, and its own windows.
    double spreads = form.fields;
    for (int i = 0; form.has_powers() && i < form.fields; ++i)
      spreads += points_.fields[i].extent.low < 0 ? 1 : 0;
    return (40 * real_of(points_.ranges[0].count + points_.ranges[1].count)) +
           (spreads * pass(kColumnSide, 3)) +
           ((moments + (form.has_powers() ? 1 : 0)) * pass(kRowSide, 1.5)) +
           ((form.has_powers() ? (2 * moments) + form.fields : 1.2 * moments) * blur);
  }

  const FoldJob& job_;
  const GridPoints<T>& points_;
};

}  // namespace

GridAxes GridAxes::halved() const {
  GridAxes cells = *this;
  for (GridAxis& axis : cells) {
    axis.nodes = round_up(ceil_div(axis.nodes, 2), &axis == &cells.back() ? 16 : 1);
    axis.lengthscale /= 2;
  }
  return cells;
}

int64_t most_grid_nodes(const FoldJob& job) {
  const int64_t points = job.fold.clouds.rows + job.fold.clouds.columns;
  if (job.fold.method == SumMethod::kGrid)
    return std::min<int64_t>((4 * points) + (1 << 22), 1 << 30);
  // With this many nodes, the scratch for 200,000 points of float32 stays within 100 MB.
  constexpr int64_t kUsualNodes = 4'700'000;
  // Beyond 32 nodes a point the tree is quicker.
  return std::min<int64_t>({std::max(8 * points, kUsualNodes), (32 * points) + (1 << 17), 1 << 30});
}

template <class T>
std::optional<GridLayout> lay_out_grid(const FoldJob& job, const GridPoints<T>& points,
                                       const TreeCycles& tree) {
  const GridPlanner<T> planner(job, points);
  const auto is_small = [&](const GridLayout& layout) {
    return layout.axes.nodes() < 4 * points.ranges[kRowSide].count;
  };
  constexpr Extent kAll{-std::numeric_limits<double>::max(), std::numeric_limits<double>::max()};
  std::optional<GridLayout> best = planner.layout({kAll, kAll, kAll}, tree);
  if (best && is_small(*best)) return best;
  // Looking for clusters takes about as long as the tree does for rows that keep little.
  if (job.fold.method != SumMethod::kGrid && tree.per_row < 1500) return best;
  const auto cluster = planner.largest_cluster();
  if (!cluster) return best;
  // A sample misses the ends of a cluster's tails, so wider boxes are tried too.
  for (const auto& [in_widths, in_gaps] : {std::pair{1, 1}, {0, 1}, {0, 0}}) {
    auto [fences, gaps] = *cluster;
    for (int k = 0; k < points.form.dimensions; ++k)
      fences[k] = fences[k].grown((in_gaps * gaps[k]) + (in_widths * fences[k].width()));
    const auto next = planner.layout(fences, tree);
    if (next && (!best || next->cycles < best->cycles)) best = next;
    if (best && is_small(*best)) break;
  }
  return best;
}

template std::optional<GridLayout> lay_out_grid(const FoldJob&, const GridPoints<float>&,
                                                const TreeCycles&);
template std::optional<GridLayout> lay_out_grid(const FoldJob&, const GridPoints<double>&,
                                                const TreeCycles&);

}  // namespace lanefold::detail::cpu
