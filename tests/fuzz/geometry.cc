#include "geometry.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "clouds.h"
#include "draw_values.h"
#include "metric_calls.h"
#include "tally.h"

namespace lanefold::fuzz {
namespace {

class Geometry : MetricCalls {
 public:
  explicit Geometry(Choices& choices)
      : MetricCalls(choices),
        type_(kTypes[choices.between(2, 3)]),
        rows_(choices.pick({0, 1, 5, 33, 70, 140})),
        features_(choices.pick({0, 1, 2, 3, 3, 5, 18})) {}

  void check() {
    if (choices_.one_in(4)) return check_cell();
    values_ = ValueDrawer(choices_, type_).draw(rows_ * features_);
    const Held x = hold(choices_, type_, {rows_, features_}, values_);
    values_ = x.values();
    call_.inputs = {x.operand, x.operand};
    if (!draw_a_metric()) return;
    const std::vector<Held> matrix = run("cdist", {x.tensor(), x.tensor()}, metric_, true);
    if (matrix.empty()) return;
    distances_ = matrix[0].values();
    draw_offsets();
    choices_.one_in(2) ? check_pairs(x) : check_samples(x);
  }

 private:
  // i, j and the shift.
  using Pair = std::array<Real, 5>;

  void draw_offsets() {
    ends_ = {0, static_cast<Real>(rows_)};
    if (choices_.one_in(2)) return;
    const Shape shape = {choices_.between(2, 4)};
    ends_ = draw_table(choices_, kFirstOffsets, shape, {rows_, rows_});
    offsets_ = hold(choices_, kInt64, shape, ends_);
    is_damaged_ = !std::ranges::is_sorted(ends_) || ends_.front() != 0 || ends_.back() != rows_;
  }
  std::optional<DLTensor> offsets() const {
    return offsets_ ? std::optional(offsets_->tensor()) : std::nullopt;
  }
  int64_t cloud_of(int64_t row) const {
    return std::ranges::upper_bound(ends_, static_cast<Real>(row)) - ends_.begin();
  }

  // The lists have a capacity that may be too small or too large.
  std::vector<Held> list_pairs(const Inputs& inputs, double r, bool half,
                               const std::set<Pair>& wanted, Tally& tally) {
    const int64_t count = std::ssize(wanted);
    const int64_t capacity = choices_.pick({count, count, count / 2, count + 3});
    ++tally.calls;
    std::vector<Held> lists =
        run("pairs", inputs,
            with_metric({real("r", r), integer("half", half ? 1 : 0), integer("capacity", capacity),
                         integer("needs_D", 1), integer("needs_S", 1)}),
            false);
    if (lists.empty()) return lists;
    if (lists[0].values()[0] != count) report_finding(call_, "the count is wrong");
    const std::vector<Real> i = lists[1].values();
    const std::vector<Real> j = lists[2].values();
    const std::vector<Real> shifts = lists[5].values();
    std::set<Pair> left = wanted;
    for (int64_t at = 0; at < capacity; ++at) {
      Pair pair = {i[at], j[at]};
      std::copy_n(shifts.begin() + (at * features_), std::min<int64_t>(features_, 3), &pair[2]);
      if (at < count ? left.erase(pair) == 0 || (at > 0 && i[at] < i[at - 1])
                     : pair != Pair{-1, -1})
        report_finding(call_, "entry " + std::to_string(at) + " is wrong");
    }
    ++tally.ran;
    tally.compared += capacity;
    return lists;
  }

  void check_pairs(const Held& x) {
    const Real drawn = rows_ == 0 ? 1 : distances_[choices_.random_below(rows_ * rows_)];
    const auto r = static_cast<double>(drawn >= 0 ? drawn : kInf);
    const bool half = choices_.one_in(2);
    std::set<Pair> wanted;
    for (int64_t i = 0; i < rows_ && !is_damaged_; ++i) {
      for (int64_t j = half ? i : 0; j < rows_; ++j) {
        if (i != j && cloud_of(i) == cloud_of(j) && distances_[(i * rows_) + j] <= r)
          wanted.insert({static_cast<Real>(i), static_cast<Real>(j)});
      }
    }
    const auto lists =
        list_pairs({x.tensor(), {}, {}, offsets()}, r, half, wanted, tally_of("pairs"));
    if (lists.empty()) return;
    const std::array found = {lists[1].values(), lists[2].values(), lists[3].values()};
    for (size_t at = 0; at < std::min(wanted.size(), found[0].size()); ++at) {
      if (found[2][at] != distances_[static_cast<size_t>((found[0][at] * rows_) + found[1][at])])
        report_finding(call_, "a distance is not that of cdist");
    }
  }

  // Points are multiples of 1/4 from 0 to 2, and the cell is triangular with small whole entries.
  // So no distance is near r, and the shifts are at most 12, 6 and 3.
  void check_cell() {
    rows_ = choices_.between(0, 5);
    features_ = choices_.between(1, 3);
    values_.resize(rows_ * features_);
    for (Real& value : values_) value = choices_.one_in(30) ? kNaN : choices_.below(8) / Real{4};
    std::vector<Real> cell(features_ * features_);
    std::vector<Real> flags(features_);
    for (int64_t row = 0; row < features_; ++row) {
      for (int64_t axis = 0; axis <= row; ++axis)
        cell[(row * features_) + axis] =
            axis < row ? choices_.between(-1, 1) : choices_.between(1, 2);
      flags[row] = choices_.one_in(4) ? 0 : 1;
    }
    const double r = choices_.pick({0.3, 1.1, 1.3});
    const bool half = choices_.one_in(2);
    const std::set<Pair> wanted = pairs_in_cell(cell, flags, r, half);
    if (rows_ > 0 && flags[0] != 0 && choices_.one_in(8)) {
      cell[0] = choices_.pick({Real{0}, kInf, kNaN});
      is_damaged_ = true;
    }
    const Held x = hold(choices_, type_, {rows_, features_}, values_);
    const Held vectors = hold(choices_, kTypes[3], {features_, features_}, cell);
    const Held periodic = hold(choices_, kTypes.back(), {features_}, flags);
    list_pairs({x.tensor(), vectors.tensor(), periodic.tensor()}, r, half, wanted,
               tally_of("images"));
  }

  std::set<Pair> pairs_in_cell(const std::vector<Real>& cell, const std::vector<Real>& flags,
                               double r, bool half) const {
    std::array<int64_t, 3> most{};
    int64_t shifts = 1;
    for (int64_t row = 0; row < features_; ++row) {
      most[row] = flags[row] != 0 ? 3 << (features_ - 1 - row) : 0;
      shifts *= (2 * most[row]) + 1;
    }
    std::set<Pair> found;
    for (int64_t number = 0; number < rows_ * rows_ * shifts; ++number) {
      const int64_t i = number % rows_;
      const int64_t j = number / rows_ % rows_;
      Pair pair = {static_cast<Real>(i), static_cast<Real>(j)};
      for (int64_t row = 0, left = number / rows_ / rows_; row < features_; ++row) {
        pair[2 + row] = (left % ((2 * most[row]) + 1)) - most[row];
        left /= (2 * most[row]) + 1;
      }
      Real squares = 0;
      for (int64_t axis = 0; axis < features_; ++axis) {
        Real apart = values_[(j * features_) + axis] - values_[(i * features_) + axis];
        for (int64_t row = 0; row < features_; ++row)
          apart += pair[2 + row] * cell[(row * features_) + axis];
        squares += apart * apart;
      }
      const Pair self = {pair[0], pair[0]};
      if (squares <= r * r && (half ? pair > self : pair != self)) found.insert(pair);
    }
    return found;
  }

  // Appends the distances and the rows of one cloud's samples.
  void sample(int64_t first, int64_t end, int64_t k, int64_t start,
              std::array<std::vector<Real>, 2>& to) const {
    std::vector<int64_t> left;
    std::vector<Real> nearest(rows_);
    for (int64_t row = first; row < end; ++row) {
      const auto own = std::span(values_).subspan(row * features_, features_);
      const bool is_finite = std::ranges::all_of(own, [](Real x) { return std::isfinite(x); });
      nearest[row] = is_finite && !std::isnan(distances_[(row * rows_) + row]) ? kInf : kNaN;
      left.push_back(row);
    }
    for (int64_t step = 0; step < k; ++step) {
      int64_t best = *std::ranges::max_element(left, [&](int64_t a, int64_t b) {
        return nearest[a] < nearest[b] || (std::isnan(nearest[a]) && !std::isnan(nearest[b]));
      });
      if (step == 0 && !std::isnan(nearest[first + start])) best = first + start;
      to[0].push_back(nearest[best]);
      to[1].push_back(best);
      std::erase(left, best);
      for (const int64_t row : left) {
        const Real distance = distances_[(best * rows_) + row];
        if (distance < nearest[row] || (step == 0 && std::isnan(distance))) nearest[row] = distance;
      }
    }
  }

  void check_samples(const Held& x) {
    method_ %= LF_SCREEN;
    std::array<std::vector<Real>, 2> wanted;
    std::vector<Real> starts(ends_.size() - 1);
    std::vector<Real> places = {0};
    int64_t most = 0;
    for (size_t cloud = 0; cloud < starts.size(); ++cloud) {
      const int64_t first = is_damaged_ ? 0 : static_cast<int64_t>(ends_[cloud]);
      const int64_t end = is_damaged_ ? rows_ / 4 : static_cast<int64_t>(ends_[cloud + 1]);
      const int64_t k = choices_.below(end - first + 1);
      const int64_t start = k > 0 ? choices_.below(end - first) : 0;
      sample(first, end, k, start, wanted);
      starts[cloud] = start;
      places.push_back(wanted[0].size());
      most = std::max(most, k);
      if (k > 0 && choices_.one_in(30)) {
        starts[cloud] = choices_.pick({int64_t{-1}, rows_, INT64_MAX});
        is_damaged_ = true;
      }
    }
    const Held held_starts =
        hold(choices_, kInt64, offsets_ ? Shape{std::ssize(starts)} : Shape{}, starts);
    const Held held_places = hold(choices_, kInt64, {std::ssize(places)}, places);
    Tally& tally = tally_of("samples");
    ++tally.calls;
    const std::vector<Held> found =
        offsets_
            ? run("farthest_points_packed",
                  {x.tensor(), offsets(), held_places.tensor(), held_starts.tensor()},
                  with_metric({integer("k", most), integer("total", std::ssize(wanted[0]))}), false)
            : run("farthest_points", {x.tensor(), {}, held_starts.tensor()},
                  with_metric({integer("k", most)}), false);
    if (found.empty() || is_damaged_) return;
    const auto is_same = [](Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    if (!std::ranges::equal(found[0].values(), wanted[0], is_same) ||
        found[1].values() != wanted[1])
      report_finding(call_, "the samples are not those of cdist");
    ++tally.ran;
    tally.compared += std::ssize(wanted[0]);
  }

  Type type_;
  int64_t rows_;
  int64_t features_;
  std::vector<Real> values_;
  std::vector<Real> distances_;
  /// Of the clouds, which are one unless there are offsets.
  std::vector<Real> ends_;
  std::optional<Held> offsets_;
};

}  // namespace

void try_geometry(Choices& choices) { Geometry(choices).check(); }

}  // namespace lanefold::fuzz
