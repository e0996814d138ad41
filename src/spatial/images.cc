// Wrapped points and translations are rounded to multiples of one power of two along each axis. An
// image and its difference from a point are then exact, so a pair and its mirror have the same
// distance, and both are within reach or neither is.
#include "spatial/images.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/arithmetic.h"
#include "core/threads/run_context.h"

namespace lanefold::detail::spatial {
namespace {

// What a coordinate along a vector may gain by rounding, in cells.
constexpr double kCellSlack = 0x1p-20;
// A point that lies farther along an open direction, in sizes of the cell with its images, does not
// coarsen the rounding, or an outlier would cost the other points their digits.
constexpr double kMostHeight = 256;

double length_of(const CellVector& a) { return std::hypot(a[0], a[1], a[2]); }

// How far from the middle of the cell, along vector k and in cells, an image may matter.
double extent_along(const Lattice& lattice, int k, double reach) {
  return (0.5 + (reach * length_of(lattice.duals[k])) + kCellSlack) * (1 + kCellSlack);
}

// As std::rint, which is a call on the oldest processors. Huge values may stay fractions.
double nearest_whole(double value) {
  const double lift = std::copysign(0x1p52, value);
  return std::abs(value) < 0x1p52 ? (value + lift) - lift : value;
}

Shift shift_from(const CellVector& counts) {
  Shift shift{};
  for (size_t i = 0; i < shift.size(); ++i) {
    const double count = std::abs(counts[i]) < 0x1p62 ? counts[i] : 0;
    shift[i] = static_cast<uint32_t>(static_cast<int64_t>(count));
  }
  return shift;
}

class CloudImager {
 public:
  CloudImager(Images& to, const PeriodicCloud& cloud, int64_t first_row, double reach)
      : to_(to), cloud_(cloud), lattice_(cloud.lattice) {
    CellVector sizes{};
    for (int k = 0; k < lattice_.count; ++k) {
      extents_[k] = extent_along(lattice_, k, reach);
      most_[k] = static_cast<int64_t>(extents_[k] + 0.5 + kCellSlack);
      for (size_t i = 0; i < sizes.size(); ++i)
        sizes[i] += extents_[k] * std::abs(lattice_.vectors[k][i]);
    }
    const CellVector heights = open_heights(first_row, kMostHeight * length_of(sizes));
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] > 0)
        steps_[i] = std::ldexp(1.0, std::max(std::ilogb(sizes[i] + heights[i]) - 51, -1074));
    }
    for (int64_t a = -most_[0]; a <= most_[0]; ++a) {
      for (int64_t b = -most_[1]; b <= most_[1]; ++b) {
        for (int64_t c = -most_[2]; c <= most_[2]; ++c)
          add_translation({real_of(a), real_of(b), real_of(c)});
        note_work(0, most_[2]);
      }
    }
  }

  void add_point(int64_t row) {
    double* const stored = &to_.rows[row * to_.features];
    CellVector point = point_at(row);
    const CellVector along = wrap(point, row);
    const bool is_finite = std::isfinite(along[0] + along[1] + along[2]);
    for (int64_t i = 0; i < to_.features; ++i) stored[i] = is_finite ? point[i] : NAN;
    if (is_finite) add_images(point, along, row);
  }

  bool shifts_fit() const {
    for (size_t i = 0; i < kMostCellFeatures; ++i) {
      if (!(highest_[i] - lowest_[i] + longest_[i] <= INT32_MAX)) return false;
    }
    return true;
  }

 private:
  struct Translation {
    CellVector vector;
    Shift shift;
    bool is_positive;
  };

  CellVector point_at(int64_t row) const {
    CellVector point{};
    std::copy_n(&to_.rows[row * to_.features], to_.features, point.begin());
    return point;
  }

  // Along each axis, the most that wrapping leaves of the points where a direction is open.
  CellVector open_heights(int64_t first_row, double limit) const {
    CellVector heights{};
    if (lattice_.count == to_.features) return heights;
    for (int64_t row = first_row; row < first_row + cloud_.points; ++row) {
      const CellVector point = point_at(row);
      CellVector along{};
      for (size_t k = 0; k < along.size(); ++k) along[k] = product_of(point, lattice_.duals[k]);
      const CellVector periodic_part = combined(along).first;
      for (size_t i = 0; i < point.size(); ++i) {
        const double height = std::abs(point[i] - periodic_part[i]);
        if (height < limit) heights[i] = std::max(heights[i], height);
      }
    }
    return heights;
  }

  CellVector on_steps(CellVector vector) const {
    for (size_t i = 0; i < vector.size(); ++i) {
      if (std::abs(vector[i]) < 0x1p52 * steps_[i])
        vector[i] = nearest_whole(vector[i] / steps_[i]) * steps_[i];
    }
    return vector;
  }

  // From counts of the short vectors to their sum, and to counts of the cell's own.
  std::pair<CellVector, CellVector> combined(const CellVector& counts) const {
    CellVector sum{};
    CellVector own{};
    for (int k = 0; k < lattice_.count; ++k) {
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += counts[k] * lattice_.vectors[k][i];
      for (int i = 0; i < lattice_.count; ++i)
        own[cloud_.axes[i]] += counts[k] * lattice_.coefficients[k][i];
    }
    return {sum, own};
  }

  void add_translation(const CellVector& counts) {
    const auto [sum, own] = combined(counts);
    for (size_t i = 0; i < own.size(); ++i) longest_[i] = std::max(longest_[i], std::abs(own[i]));
    translations_.push_back({on_steps(sum), shift_from(own), own > CellVector{}});
  }

  // Moves the point to the cell around the origin, and gives its coordinates along the vectors.
  CellVector wrap(CellVector& point, int64_t row) {
    CellVector along{};
    CellVector moved{};
    // One round is enough unless the point's last digit is larger than the cell.
    for (int round = 0; round < 48; ++round) {
      CellVector counts{};
      for (size_t k = 0; k < along.size(); ++k) {
        along[k] = product_of(point, lattice_.duals[k]);
        counts[k] = std::abs(along[k]) > 0.5 + (kCellSlack / 2) ? nearest_whole(along[k]) : 0;
      }
      if (counts == CellVector{}) break;
      const auto [sum, own] = combined(counts);
      for (size_t i = 0; i < point.size(); ++i) {
        point[i] -= sum[i];
        moved[i] += own[i];
      }
    }
    point = on_steps(point);
    if (!std::isfinite(along[0] + along[1] + along[2])) return along;
    // Only differences of wraps matter, and those are small in a cloud far from the origin.
    if (!first_moved_) first_moved_ = moved;
    for (size_t i = 0; i < moved.size(); ++i) {
      moved[i] -= (*first_moved_)[i];
      lowest_[i] = std::min(lowest_[i], moved[i]);
      highest_[i] = std::max(highest_[i], moved[i]);
    }
    to_.wraps[row] = shift_from(moved);
    return along;
  }

  void add_images(const CellVector& point, const CellVector& along, int64_t row) {
    // Places in the box of translations, whose middle is no translation.
    std::array<int64_t, kMostCellFeatures> first{};
    std::array<int64_t, kMostCellFeatures> last{};
    for (int k = 0; k < lattice_.count; ++k) {
      const auto whole_cells = [&](double room) {
        return static_cast<int64_t>(std::clamp(room, 0.0, real_of(most_[k])));
      };
      first[k] = most_[k] - whole_cells(extents_[k] + along[k]);
      last[k] = most_[k] + whole_cells(extents_[k] - along[k]);
    }
    int64_t count = 1;
    for (size_t k = 0; k < first.size(); ++k) count *= last[k] - first[k] + 1;
    // Negative shifts fill the point's places from the front, and positive ones from the back. The
    // place that is left between them is the point's own.
    int64_t front = std::ssize(to_.images);
    int64_t back = front + count - 1;
    const int64_t features = to_.features;
    to_.images.resize(front + count);
    to_.columns.resize((front + count) * features);
    const auto put = [&, wrap = to_.wraps[row]](int64_t column, int64_t place) {
      const auto& [vector, shift, is_positive] = translations_[place];
      for (int64_t i = 0; i < features; ++i)
        to_.columns[(column * features) + i] = point[i] + vector[i];
      to_.images[column] = {static_cast<uint32_t>(row),
                            {shift[0] - wrap[0], shift[1] - wrap[1], shift[2] - wrap[2]}};
    };
    const int64_t middle = std::ssize(translations_) / 2;
    for (int64_t a = first[0]; a <= last[0]; ++a) {
      for (int64_t b = first[1]; b <= last[1]; ++b) {
        const int64_t line = ((a * ((2 * most_[1]) + 1)) + b) * ((2 * most_[2]) + 1);
        for (int64_t place = line + first[2]; place <= line + last[2]; ++place) {
          if (place != middle) put(translations_[place].is_positive ? back-- : front++, place);
        }
      }
      if (count > 256) note_work(0, 8 * count / (last[0] - first[0] + 1));
    }
    put(to_.own_columns[row] = front, middle);
  }

  Images& to_;
  const PeriodicCloud& cloud_;
  const Lattice& lattice_;
  CellVector extents_{};
  /// The most cells by which an image moves along each vector.
  std::array<int64_t, kMostCellFeatures> most_{};
  /// What coordinates are multiples of, or 0 along an axis that nothing moves along.
  CellVector steps_{};
  std::vector<Translation> translations_;
  /// In the cell's own vectors: the wrap of the first point, the range of all beside it, and the
  /// longest translation.
  std::optional<CellVector> first_moved_;
  CellVector lowest_{};
  CellVector highest_{};
  CellVector longest_{};
};

}  // namespace

double PeriodicCloud::images_within(double reach) const {
  double images = real_of(points);
  for (int k = 0; k < lattice.count && points != 0; ++k)
    images *= 2 * extent_along(lattice, k, reach);
  return images;
}

// The cells around the images of one point within reach of another cover a smaller ball.
double PeriodicCloud::least_pairs(int64_t finite, double reach) const {
  constexpr double kUnitBalls[] = {1, 2, std::numbers::pi, 4 * std::numbers::pi / 3};
  long double radius = reach;
  for (const CellVector& vector : lattice.vectors) radius -= length_of(vector) / 2;
  if (radius <= 0) return 0;
  const long double each = kUnitBalls[lattice.count] * std::pow(radius, lattice.count);
  return real_of(finite) * ((real_of(finite) * static_cast<double>(each / lattice.volume)) - 1);
}

Images::Images(std::vector<double> points, int64_t width, std::span<const PeriodicCloud> clouds,
               double reach)
    : features(width), rows(std::move(points)), cloud_starts{0} {
  double expected = 0;
  for (const PeriodicCloud& cloud : clouds) expected += 1.1 * cloud.images_within(reach);
  images.reserve(static_cast<size_t>(expected));
  columns.reserve(images.capacity() * features);
  wraps.resize(rows.size() / features);
  own_columns.assign(wraps.size(), -1);
  int64_t row = 0;
  for (const PeriodicCloud& cloud : clouds) {
    if (cloud.points != 0) {
      CloudImager imager(*this, cloud, row, reach);
      for (const int64_t end = row + cloud.points; row < end; ++row) {
        imager.add_point(row);
        if (row % 256 == 0) note_work(0, 1 << 18);
      }
      shifts_fit = shifts_fit && imager.shifts_fit();
    }
    cloud_starts.push_back(std::ssize(images));
  }
}

}  // namespace lanefold::detail::spatial
