#include "backend/cpu/clusters/assignment.h"

#include <numeric>

#include "backend/cpu/clusters/point_set.h"
#include "backend/cpu/pairwise/tiling.h"

namespace lanefold::detail::cpu {

template <class T>
Assignment<T>::Assignment(const ClusterRun& run, int64_t centres)
    : labels(run.rows()),
      run_(run),
      points_(run.reader_of(run.input(0))),
      loops_(screen_loops<T>(run.backend.machine().target)),
      centres_(centres),
      features_(run.features()),
      // Rounding long integers would break the bounds, and a method that is given is kept to.
      scan_cycles_(run.search.keeps_integers || run.search.method != SearchMethod::kAuto
                       ? INT64_MAX
                       : saturating_mul(centres, features_ + 2) /
                             lanes_of(kDTypeOf<T>, run.backend.machine().target)),
      // With many features a few centres are often almost equally near.
      width_(run.features() > 16 && !scans() ? std::clamp<int64_t>(centres / 32, 0, 4) : 0),
      // A screen costs far less for each centre, but a few dozen times that for each point.
      measured_(std::min(centres - 1, screens() ? 4 : 4 + (centres / 24))),
      screened_(screens() ? round_up(centres / 5, 16) : measured_),
      error_((real_of(run.features() + 16) * std::numeric_limits<T>::epsilon()) +
             (4 * promised_error(run.search.dtype))),
      slack_(std::sqrt(real_of(run.features()) * std::numeric_limits<T>::min())),
      bounds_(run.rows()),
      rivals_(run.rows() * width_) {}

template <class T>
double Assignment<T>::low_of(double distance) const {
  return (std::min<double>(distance, std::numeric_limits<T>::max()) * (1 - error_)) - slack_;
}

template <class T>
bool Assignment<T>::is_listed(int64_t point, int32_t centre) const {
  const auto rivals = std::span(rivals_).subspan(point * width_, width_);
  return centre == labels[point] || std::ranges::count(rivals, centre, &Rival::centre) != 0;
}

template <class T>
void Assignment<T>::keep(Query& query) {
  query.sort();
  const auto at = [&](int64_t rank) { return query.entries[std::min(rank, query.size - 1)]; };
  labels[query.row] = static_cast<int32_t>(at(0).column);
  const double rest = query.size == 1 ? 0 : low_of(at(width_ + 1).distance());
  bounds_[query.row] = {(at(0).distance() * (1 + error_)) + slack_,
                        centres_ == 1 ? HUGE_VAL : rest};
  for (int64_t i = 0; i < width_; ++i) {
    rivals_[(query.row * width_) + i] = {low_of(at(i + 1).distance()),
                                         static_cast<int32_t>(at(i + 1).column)};
  }
}

template <class T>
[[gnu::always_inline]] inline T Assignment<T>::squares_to(const T* point, int32_t centre) const {
  const T* const other = values_ + (centre * features_);
  if (features_ > 6) return loops_.differences(point, other, features_);
  T squares = 0;
  for (int64_t i = 0; i < features_; ++i) squares += (point[i] - other[i]) * (point[i] - other[i]);
  return squares;
}

// Here `rest` is the bound from below. A sum that overflowed was at least the largest value.
template <class T>
[[gnu::always_inline]] inline auto Assignment<T>::bounds_of(T squares) const -> Bounds {
  const T root = std::sqrt(squares);
  return {(root * (1 + error_)) + slack_,
          low_of(std::min(root, std::sqrt(std::numeric_limits<T>::max())))};
}

// For a scan that costs less than tightening a bound would. There are no rivals then.
template <class T>
[[gnu::always_inline]] inline auto Assignment<T>::loosen(int64_t point) -> Doubt {
  auto& [high, rest] = bounds_[point];
  high += moves_[labels[point]];
  rest -= moves_[movers_[0]];
  return rest > high ? Doubt::kNone : Doubt::kAll;
}

template <class T>
auto Assignment<T>::settle(int64_t point, T* buffer) -> Doubt {
  int32_t& label = labels[point];
  auto& [high, rest] = bounds_[point];
  const std::span<Rival> rivals = std::span(rivals_).subspan(point * width_, width_);
  high += moves_[label];
  const double loosened = rest - moves_[movers_[0]];
  double nearest_rival = loosened;
  for (Rival& rival : rivals)
    nearest_rival = std::min(nearest_rival, rival.low -= moves_[rival.centre]);
  if (nearest_rival > high) {
    rest = loosened;
    return Doubt::kNone;
  }
  if (!(rest > moves_[movers_[screened_]])) return Doubt::kAll;
  const T* const values = points_.read(point, buffer);
  Bounds own = bounds_of(squares_to(values, label));
  for (Rival& rival : rivals) {
    if (rival.low > own.high) continue;
    Bounds other = bounds_of(squares_to(values, rival.centre));
    if (other.high < own.high) {
      std::swap(other, own);
      std::swap(rival.centre, label);
    }
    rival.low = other.rest;
  }
  high = own.high;
  const double room = rest - high;
  const auto is_clear = [&](const Rival& rival) { return rival.low > own.high; };
  if (!(room > moves_[movers_[screened_]]) || !std::ranges::all_of(rivals, is_clear))
    return Doubt::kAll;
  // Looking at the centres that moved most spares the bound on the rest for later steps.
  if (screened_ > measured_ && moves_[movers_[measured_]] > room / 2) {
    rest -= moves_[movers_[screened_]];
    return Doubt::kMovers;
  }
  T least = INFINITY;
  int64_t seen = 0;
  for (; seen < measured_ && moves_[movers_[seen]] > room / 4; ++seen) {
    if (!is_listed(point, movers_[seen]))
      least = std::min(least, squares_to(values, movers_[seen]));
  }
  rest = std::min(rest - moves_[movers_[seen]], bounds_of(least).rest);
  return rest > high ? Doubt::kNone : Doubt::kAll;
}

template <class T>
void Assignment<T>::scan_centres(Range points, std::vector<Doubt>& doubts) {
  constexpr int64_t kPoints = CentreScan<T>::kPoints;
  std::vector<T> buffers(2 * kPoints * features_);
  CentreScan<T> scan{values_, centres_, features_, buffers.data() + (kPoints * features_)};
  std::array<int64_t, kPoints> listed{};
  for (int64_t next = points.first; next < points.end();) {
    int64_t count = 0;
    for (; next < points.end() && count < kPoints; ++next) {
      listed[count] = next;
      count += doubts[next] == Doubt::kAll ? 1 : 0;
    }
    if (count == 0) return;
    for (int64_t i = 0; i < kPoints; ++i)
      scan.points[i] =
          i < count ? points_.read(listed[i], buffers.data() + (i * features_)) : scan.points[0];
    loops_.scan_centres(scan);
    for (int64_t i = 0; i < count; ++i) {
      const Bounds found{bounds_of(scan.least[i]).high, bounds_of(scan.second[i]).rest};
      labels[listed[i]] = static_cast<int32_t>(scan.nearest[i]);
      bounds_[listed[i]] = found;
      doubts[listed[i]] = found.rest > found.high ? Doubt::kNone : Doubt::kAll;
    }
  }
}

template <class T>
void Assignment<T>::screen_movers(const ConstView& stored, std::vector<Doubt>& doubts) {
  const std::vector<int32_t> points =
      places_where(run_.rows(), [&](int32_t point) { return doubts[point] == Doubt::kMovers; });
  if (points.empty()) return;
  const Tensor movers(stored.spec.dtype, {screened_, features_});
  const int64_t bytes = movers.spec.byte_strides[0];
  for (int64_t i = 0; i < screened_; ++i)
    std::memcpy(bytes_of(movers.data) + (i * bytes), bytes_of(stored.data) + (movers_[i] * bytes),
                bytes);
  // Few centres would get brute force, which is slow on scattered rows.
  ClusterRun screening = run_;
  if (run_.search.method == SearchMethod::kAuto) screening.search.method = SearchMethod::kScreen;
  // Lowers the bound on the rest to the nearest mover that is not listed.
  const auto lower_rest = [&](const Query& query) {
    double nearest = query.limit;
    for (const Neighbour& entry : std::span(query.entries, query.size)) {
      if (!is_listed(query.row, movers_[entry.column]))
        nearest = std::min(nearest, entry.distance());
    }
    bounds_[query.row].rest = low_of(nearest);
  };
  // A list of this length has a centre that is not listed.
  const EachList check(
      {.k = width_ + 2, .rows = points.data(), .bounds_the_rest = true},
      [&](Query& query) { query.limit = bounds_[query.row].rest; }, lower_rest);
  PointSet(screening, run_.input(0), movers).search(std::ssize(points), check);
  for (const int32_t point : points)
    doubts[point] = bounds_[point].rest > bounds_[point].high ? Doubt::kNone : Doubt::kAll;
}

template <class T>
void Assignment<T>::update(const ConstView& stored, const T* values,
                           std::span<const double> moves) {
  values_ = values;
  moves_ = moves;
  std::vector<Doubt> doubts(run_.rows(), Doubt::kAll);
  // Rounding long integers would break the bounds.
  if (!moves.empty() && !run_.search.keeps_integers) {
    movers_.resize(centres_);
    std::iota(movers_.begin(), movers_.end(), 0);
    std::ranges::sort(movers_, std::greater(), [&](int32_t centre) { return moves[centre]; });
    run_.in_pieces(run_.rows(), 16 + features_, [&](Range points) {
      std::vector<T> buffer(features_);
      for (int64_t point = points.first; point < points.end(); ++point)
        doubts[point] = scan_cycles_ < 200 ? loosen(point) : settle(point, buffer.data());
    });
    if (screens()) screen_movers(stored, doubts);
  }
  if (scans()) {
    run_.in_pieces(run_.rows(), 16 + features_ + (scan_cycles_ / 2),
                   [&](Range points) { scan_centres(points, doubts); });
  }
  const std::vector<int32_t> points =
      places_where(run_.rows(), [&](int32_t point) { return doubts[point] == Doubt::kAll; });
  const int64_t count = std::ssize(points);
  note_work((run_.rows() - count) * centres_, 0);
  if (count == 0) return;
  // The first move is mostly too long for any bound to outlast it.
  const int64_t k = moves.empty() ? 1 : std::min(width_ + 2, centres_);
  const int32_t* const rows = count < run_.rows() ? points.data() : nullptr;
  const EachList keeper(
      {.k = k, .seeks_nearest = true, .rows = rows, .bounds_the_rest = true},
      [](Query& /*query*/) {}, [&](Query& query) { keep(query); });
  PointSet(run_, run_.input(0), stored).search(count, keeper);
}

template class Assignment<float>;
template class Assignment<double>;

}  // namespace lanefold::detail::cpu
