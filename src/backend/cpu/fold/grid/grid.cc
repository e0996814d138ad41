// A Gaussian of variance l^2 is the convolution of three, with variances s^2, b^2 = l^2 - 2 s^2 and
// s^2. So the columns' values are spread over windows of nodes, the grid is blurred along each
// axis, and each row gathers a window. For a moment the blur has the factor u = gap * l^2 / b^2,
// which is the pair's difference plus noise of variance n^2 = 2 s^2 l^2 / b^2; the square has u^2 -
// n^2.
//
// The error, in nodes, for float32 (and float64), with s^2 = 0.92 (1.9) and l >= 2.5 (4.5):
//   1. Each of the six sums over nodes stands for an integral of a Gaussian of variance at least
//      v = s^2 b^2 / (s^2 + b^2), and is off by 2 exp(-2 pi^2 v) of it. That is 3e-6 (3e-14) of
//      each pair's term in all. All weights are positive, so rounding is relative to the terms too.
//   2. Windows end 6.5 (13) nodes from their point. That loses at most kCutWeight of a column's
//      value, times a Gaussian whose top is flat for that far.
//   3. The blur ends, and columns are left out, at kReach. That loses kFarWeight of their values.
// A row's margin is the sum of its terms' magnitudes, less 2 and 3 over what may be left out. It is
// a Gaussian sum too, so the same steps find it. A row whose margin is below 0 goes to the tree.
// For a moment, 1 follows |u| and not the difference, so its margin also asks that the differences
// make up kLeastShare of that.
#include "backend/cpu/fold/grid/grid.h"

#include <numbers>

#include "backend/cpu/fold/grid/blur.h"
#include "backend/cpu/fold/grid/sort.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
constexpr double kCutWeight = sizeof(T) == 4 ? 4e-10 : 2e-19;
template <class T>
constexpr double kMayBeLost = 2 * kLeftOut<T>;
constexpr double kLeastShare = 0.3;
// How far the top of the Gaussian in 2 is flat, and the lengthscales after which 3 covers it.
template <class T>
constexpr double kFlat = (kWindow<T> / 2.0) + 1;
constexpr double kCutReach = 5.5;

template <class T>
struct Blur {
  explicit Blur(const GridAxis& axis)
      : whole(axis.lengthscale * axis.lengthscale), variance(whole - (2 * kWindowVariance<T>)) {}

  /// It makes up for the windows too, whose weights are 1 at their centres.
  double weight(double gap) const {
    return std::sqrt(whole / variance) * std::exp(-0.5 * gap * gap / variance) /
           (2 * std::numbers::pi * kWindowVariance<T>);
  }
  double factor(double gap, int power) const {
    const double u = gap * (whole / variance);
    return power == 0 ? 1 : power == 1 ? u : (u * u) - noise();
  }
  /// Its mean is at most |difference|^power, less kLeastShare of the scale of the errors.
  double margin(double gap, int power) const {
    const double u = std::abs(gap * (whole / variance));
    if (power == 1) return ((1 - kLeastShare) * u) - (0.85 * std::sqrt(noise()));
    return power == 0 ? 1 : ((1 - kLeastShare) * u * u) - ((1 + kLeastShare) * noise());
  }
  static double reach(const GridAxis& axis) { return kReach<T> * std::sqrt(Blur(axis).variance); }
  double noise() const { return 2 * kWindowVariance<T> * (whole / variance); }

  double whole;
  double variance;
};

void in_noted_pieces(int workers, int64_t count, auto work) {
  const Pieces pieces(count, 1 << 14);
  for_each_piece(workers, pieces, [&](Range piece) {
    work(piece);
    note_work(0, pieces.size());
  });
}

}  // namespace

template <class T>
GaussianGrid<T>::GaussianGrid(const FoldJob& job, Arena& arena)
    : job_(job),
      loops_(fixed_loops<T>(job.skipping->target)),
      points_(job, arena),
      crew_{job.skipping_workers,
            arena.take<std::byte>(job.skipping_workers * bytes_taken_by<Tools>(job)),
            bytes_taken_by<Tools>(job)},
      sorted_{{{arena.take<GridPoint<T>>(job.fold.clouds.rows), size_t{0}},
               {arena.take<GridPoint<T>>(job.fold.clouds.columns), size_t{0}}}},
      positions_(arena.take<int32_t>(job.fold.clouds.rows)),
      sums_(arena.take<T>(std::ssize(points_.form.moments) * job.fold.clouds.rows)),
      margins_(arena.take<T>(job.fold.clouds.rows)),
      memory_(arena.take<std::byte>(std::ssize(used_buffers()) *
                                    ((most_grid_nodes(job) * sizeof(T)) + 1024))) {}

template <class T>
bool GaussianGrid<T>::open(const Cloud& cloud, const Points& rows) {
  cloud_ = &cloud;
  return points_.open(cloud, rows, crew_);
}

template <class T>
bool GaussianGrid<T>::has_finite_row() const {
  for (int64_t row = 0; row < points_.ranges[0].count; ++row) {
    bool is_stray = false;
    for (int k = 0; k < points_.form.dimensions; ++k)
      is_stray = is_stray || !std::isfinite(points_.coordinates(graph::kRowSide, k)[row]);
    if (!is_stray) return true;
  }
  return false;
}

template <class T>
void GaussianGrid<T>::fold(const GridLayout& layout, int32_t*& outside, int32_t*& doubtful) {
  layout_ = layout;
  Arena arena(memory_);
  // The extra lines keep a node's place in two buffers out of one cache set.
  for (T*& buffer : used_buffers()) buffer = arena.take<T>(layout.axes.nodes() + (448 / sizeof(T)));
  for_each_task(crew_.workers, 2, [&](int64_t side) {
    auto* const starts = reinterpret_cast<int32_t*>(buffers_[side]);
    GridPoint<T>* const to = sorted_[side].data();
    sorted_[side] = {
        to, sort_by_windows(loops_, points_, layout, static_cast<graph::Side>(side), starts, to,
                            side == graph::kRowSide ? positions_ : nullptr)};
  });
  std::fill_n(margins_, sorted_[0].size(), T{INFINITY});
  has_margin_ = false;
  for (int field = 0; field < points_.form.fields; ++field) fold_field(field);
  if (has_margin_) gather(kMargin, margins_);
  const Points& rows = points_.ranges[0];
  crew_.template share<Tools>(job_, {rows.count, 2048}, [&](Tools& tools, Range piece) {
    tools.chunk.open_cloud(*cloud_);
    for (const Range chunk : piece.pieces(job_.loops->width)) finish_chunk(tools, chunk);
  });
  // The rows may be listed where `outside` is, so the doubtful ones wait among the positions.
  int64_t doubts = 0;
  for (int64_t i = 0; i < rows.count; ++i) {
    const auto row = static_cast<int32_t>(rows[i]);
    if (positions_[i] == kOutside) *outside++ = row;
    if (positions_[i] == kDoubtful) positions_[doubts++] = row;
  }
  doubtful = std::copy_backward(positions_, positions_ + doubts, doubtful);
}

// A power of two that leaves the most room above the subnormals, which are slow.
template <class T>
double GaussianGrid<T>::factor_of(int field) const {
  const Extent& values = points_.fields[field].extent;
  const double largest = std::max({-values.low, values.high, 1e-300});
  return std::ldexp(1.0, std::min(72 - std::ilogb(largest), sizeof(T) == 4 ? 126 : 1000));
}

template <class T>
const GridAxis* GaussianGrid<T>::axis_of(const Moment& moment) const {
  const auto found = std::ranges::find(layout_.axes, moment.axis, &GridAxis::feature);
  return found != layout_.axes.end() ? &*found : nullptr;
}

// The most that a moment's factor is where a window ends. Margins are in units of this.
template <class T>
double GaussianGrid<T>::unit_of(const Moment& moment) const {
  const GridAxis* const axis = axis_of(moment);
  if (axis == nullptr) return 1;
  return std::pow(std::min(4 * axis->lengthscale, real_of(axis->nodes)), moment.power);
}

// Each worker owns some planes, and adds to them in the order of the points.
template <class T>
void GaussianGrid<T>::spread(int field, bool takes_magnitudes) const {
  const std::span<const GridPoint<T>> points = sorted_[graph::kColumnSide];
  const auto shape = layout_.axes.shape();
  const int64_t plane = shape[1] * shape[2];
  const int64_t parts = shape[0] > 1 && !points.empty() ? std::min(crew_.workers, 16) : 1;
  const auto first_plane = [&](int64_t part) {
    if (part == 0 || part == parts) return part == 0 ? 0 : shape[0];
    return (points[points.size() * part / parts].corner / plane) + (kWindow<T> / 2);
  };
  const auto from_plane = [&](int64_t number) {
    return std::ranges::lower_bound(points, number * plane, {}, &GridPoint<T>::corner);
  };
  for_each_task(crew_.workers, parts, [&](int64_t part) {
    const Range planes{first_plane(part), first_plane(part + 1) - first_plane(part)};
    for (const Buffer buffer : {kSpread, kSpare})
      std::fill_n(buffers_[buffer] + (planes.first * plane), planes.count * plane, T{0});
    if (planes.count == 0) return;
    loops_.spread({{from_plane(planes.first - kWindow<T> + 1), from_plane(planes.end())},
                   points_.field(field),
                   buffers_[kSpread],
                   shape,
                   buffers_[kSpare],
                   planes,
                   static_cast<T>(factor_of(field)),
                   takes_magnitudes});
  });
}

template <class T>
void GaussianGrid<T>::gather(Buffer from, T* to) const {
  const std::span<const GridPoint<T>> points = sorted_[graph::kRowSide];
  for_each_piece(crew_.workers, {std::ssize(points), 1024}, [&](Range piece) {
    loops_.gather({points.subspan(piece.first, piece.count), to + piece.first, buffers_[from],
                   layout_.axes.shape()});
  });
}

template <class T>
void GaussianGrid<T>::filter(const GridAxes& axes, Buffer to, auto reach, auto tap) const {
  std::array<Filter<T>, 3> filters;
  for (int a = 0; a < 3; ++a) {
    const GridAxis& axis = axes[a];
    if (axis.feature < 0) continue;
    auto& [radius, taps] = filters[a];
    radius = static_cast<int64_t>(std::min(
        {std::ceil(reach(axis)), real_of(axis.nodes - 1), real_of(Filter<T>::kMostRadius)}));
    for (int64_t i = 0; i <= 2 * radius; ++i)
      taps[i] = static_cast<T>(tap(axis, real_of(radius - i)));
  }
  blur(loops_, crew_.workers, axes.shape(), filters, buffers_[kSpread], buffers_[kSpare],
       buffers_[to]);
}

template <class T>
void GaussianGrid<T>::fold_field(int field) {
  const auto& moments = points_.form.moments;
  spread(field, false);
  for (size_t i = 0; i < moments.size(); ++i) {
    const auto [own, feature, power] = moments[i];
    if (own != field) continue;
    if (power != 0 && axis_of(moments[i]) == nullptr) {
      std::fill_n(sums_of(i), points_.ranges[0].count, T{0});
      continue;
    }
    filter(layout_.axes, kBlurred, &Blur<T>::reach, [&](const GridAxis& axis, double gap) {
      return Blur<T>(axis).weight(gap) *
             Blur<T>(axis).factor(gap, axis.feature == feature ? power : 0);
    });
    gather(kBlurred, sums_of(i));
  }
  if (points_.fields[field].mass == 0) return;
  points_.form.has_powers() ? find_smooth_margin(field) : find_rough_margin(field);
}

// Plain sums have so wide a margin that cells are fine enough for it. A pair's difference is within
// one cell of their gap.
template <class T>
void GaussianGrid<T>::find_rough_margin(int field) {
  const GridAxes cells = layout_.axes.halved();
  T* const masses = buffers_[kSpread];
  std::fill_n(masses, cells.nodes(), T{0});
  const T* const values = points_.field(field);
  const auto factor = static_cast<T>(factor_of(field));
  for (const GridPoint<T>& column : sorted_[graph::kColumnSide])
    masses[column.cell] += std::abs(values[column.number]) * factor;
  const auto gaussian = [](const GridAxis& axis, double gap) {
    return std::exp(-0.5 * (gap / axis.lengthscale) * (gap / axis.lengthscale));
  };
  constexpr double kFlatCells = (kFlat<T> / 2) + 1;
  const auto reach = [](const GridAxis& axis) {
    return kFlatCells + (kCutReach * axis.lengthscale);
  };
  filter(cells, kCut, reach, [&](const GridAxis& axis, double gap) {
    return gaussian(axis, std::max(std::abs(gap) - kFlatCells, 0.0));
  });
  // A sum's own magnitude is a lower bound too, and with values of one sign the best.
  const Extent& signs = points_.fields[field].extent;
  const bool may_cancel = signs.low < 0 && signs.high > 0;
  if (may_cancel) {
    filter(cells, kBlurred, reach,
           [&](const GridAxis& axis, double gap) { return gaussian(axis, std::abs(gap) + 1); });
  }
  const auto& moments = points_.form.moments;
  const T* const sums =
      sums_of(std::ranges::find(moments, field, &Moment::field) - moments.begin());
  const Losses losses = losses_of(field);
  in_noted_pieces(crew_.workers, std::ssize(sorted_[0]), [&](Range rows) {
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      const int32_t cell = sorted_[0][row].cell;
      const T least = std::max(std::abs(sums[row]), may_cancel ? buffers_[kBlurred][cell] : 0);
      margins_[row] = std::min(margins_[row], least - losses.at(buffers_[kCut][cell]));
    }
  });
}

template <class T>
auto GaussianGrid<T>::losses_of(int field) const -> Losses {
  const double mass = points_.fields[field].mass * factor_of(field);
  return {static_cast<T>(kCutWeight<T> / kMayBeLost<T>),
          static_cast<T>(mass * (kFarWeight<T> / kMayBeLost<T>))};
}

template <class T>
void GaussianGrid<T>::find_smooth_margin(int field) {
  if (points_.fields[field].extent.low < 0) spread(field, true);
  const auto reach = [](const GridAxis& axis) { return kFlat<T> + (kCutReach * axis.lengthscale); };
  filter(layout_.axes, kCut, reach, [](const GridAxis& axis, double gap) {
    return Blur<T>(axis).weight(std::max(std::abs(gap) - kFlat<T>, 0.0));
  });
  for (const Moment& moment : points_.form.moments) {
    if (moment.field != field || (moment.power != 0 && axis_of(moment) == nullptr)) continue;
    filter(layout_.axes, kBlurred, &Blur<T>::reach, [&](const GridAxis& axis, double gap) {
      const Blur<T> gaussian(axis);
      const bool has_factor = axis.feature == moment.axis;
      return gaussian.weight(gap) *
             (has_factor ? gaussian.margin(gap, moment.power) / unit_of(moment) : 1);
    });
    lower_margin(field);
  }
}

// One margin serves all moments: the least at each node, since a window's weights are positive.
template <class T>
void GaussianGrid<T>::lower_margin(int field) {
  const Losses losses = losses_of(field);
  const bool is_first = !std::exchange(has_margin_, true);
  in_noted_pieces(crew_.workers, layout_.axes.nodes(), [&](Range nodes) {
    const T* const sums = buffers_[kBlurred];
    const T* const cut = buffers_[kCut];
    T* const margins = buffers_[kMargin];
    if (is_first) std::fill_n(margins + nodes.first, nodes.count, T{INFINITY});
    for (int64_t i = nodes.first; i < nodes.end(); ++i)
      margins[i] = std::min(margins[i], sums[i] - losses.at(cut[i]));
  });
}

// What a row's own column adds to a moment, in the grid's units.
template <class T>
double GaussianGrid<T>::own_term(const Moment& moment, int64_t row) const {
  const int64_t column = points_.ranges[0][row] - points_.ranges[1].first;
  if (column < 0 || column >= points_.ranges[1].count) return 0;
  double term = points_.field(moment.field)[column] * factor_of(moment.field);
  double exponent = 0;
  for (int k = 0; k < points_.form.dimensions; ++k) {
    const double own = points_.coordinates(graph::kColumnSide, k)[column];
    if (!layout_.taken[graph::kColumnSide][k].holds(own)) return 0;
    const double difference = points_.coordinates(graph::kRowSide, k)[row] - own;
    const double ratio = difference / points_.lengthscales[k];
    exponent -= 0.5 * ratio * ratio;
    for (int i = 0; k == moment.axis && i < moment.power; ++i)
      term *= difference == 0 ? 0 : difference / axis_of(moment)->step;
  }
  return exponent == 0 ? term : term * std::exp(exponent);
}

template <class T>
void GaussianGrid<T>::finish_chunk(const Tools& tools, Range rows) const {
  const int64_t width = job_.loops->width;
  const auto& moments = points_.form.moments;
  int32_t* const positions = positions_ + rows.first;
  for (int32_t& position : std::span(positions, rows.count)) {
    if (position >= 0 && !(margins_[position] >= 0)) position = kDoubtful;
  }
  T* slot = tools.slots;
  for (size_t i = 0; i < moments.size(); ++i, slot += width) {
    const GridAxis* const axis = axis_of(moments[i]);
    double scale = 1 / factor_of(moments[i].field);
    for (int k = 0; axis != nullptr && k < moments[i].power; ++k) scale *= axis->step;
    const T* const sums = sums_of(i);
    const double unit = job_.fold.exclude_self ? unit_of(moments[i]) : 1;
    std::fill_n(slot, width, T{0});
    for (int64_t lane = 0; lane < rows.count; ++lane) {
      const int32_t at = positions[lane];
      if (at < 0) continue;
      const double own = job_.fold.exclude_self ? own_term(moments[i], rows.first + lane) : 0;
      // The error follows the terms with the row's own, so that must be a small part of them.
      if (4 * std::abs(own) > std::max<double>(margins_[at] * unit, std::abs(sums[at])))
        positions[lane] = kDoubtful;
      slot[lane] = static_cast<T>((sums[at] - own) * scale);
      // A row's factor could bring an underflow back into range.
      if (sums[at] != own && std::abs(slot[lane]) < std::numeric_limits<T>::min())
        positions[lane] = kDoubtful;
    }
  }
  const Points points = points_.ranges[0].part(rows.first, rows.count);
  tools.chunk.open_rows(points);
  tools.chunk.call(job_.skipping->join_moments, tools.slots);
  tools.chunk.start_block();
  const int64_t sums = job_.fold.code->checked;
  std::copy_n(slot, sums * width, tools.chunk.part(graph::FoldCode::kState));
  int64_t vouched = 0;
  for (int64_t lane = 0; lane < rows.count; ++lane) {
    for (int64_t i = 0; i < sums; ++i) {
      if (positions[lane] >= 0 && !is_finite(slot[(i * width) + lane])) positions[lane] = kDoubtful;
    }
    vouched += positions[lane] >= 0 ? 1 : 0;
  }
  tools.chunk.absorb();
  // The other rows are written again later.
  tools.chunk.finish(points, [](int64_t, T) { return int64_t{-1}; });
  note_work(vouched * points_.ranges[1].count, width * std::ssize(moments));
}

template class GaussianGrid<float>;
template class GaussianGrid<double>;

}  // namespace lanefold::detail::cpu
