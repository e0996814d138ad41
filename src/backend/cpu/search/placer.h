// From rows to the points that a metric's Embedding gives them.
#pragma once

#include "backend/cpu/search/job.h"

namespace lanefold::detail::cpu {

class Placer {
 public:
  struct Point {
    const double* coordinates;
    double slack;
  };

  Placer(const SearchJob& job, Arena& arena)
      : job_(job),
        embedding_(job.embedding()),
        buffer_(arena.take<double>(job.search.features())),
        wide_(arena.take<double>(job.search.features())),
        point_(arena.take<double>(embedding_.dimensions)),
        samples_(arena.take<double>(kSamples * embedding_.dimensions)) {}

  template <class T>
  const T* read(const RowReader& reader, const std::byte* row) {
    return reader.read(row, reinterpret_cast<T*>(buffer_));
  }

  /// Room for 8 points, which `find_centre` overwrites.
  template <class T>
  T* spare() const {
    return reinterpret_cast<T*>(samples_);
  }

  /// The point is valid until the next call.
  Point place(const RowReader& reader, const std::byte* row) {
    const double* wide = wide_;
    if (job_.is_double())
      wide = read<double>(reader, row);
    else
      std::copy_n(read<float>(reader, row), job_.search.features(), wide_);
    if (!embedding_.place) return {wide, 0};
    note_work(0, embedding_.place_terms + embedding_.dimensions);
    return {point_, embedding_.place(wide, point_)};
  }

  /// For Query::least_distance.
  double least_distance(const RowReader& reader, const std::byte* row) {
    const auto [point, slack] = place(reader, row);
    if (!(slack + embedding_.slack < HUGE_VAL)) return 0;
    const std::span values(point, embedding_.dimensions);
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return NAN;
    const bool is_infinite =
        std::ranges::any_of(values, [](double value) { return std::isinf(value); });
    return is_infinite && embedding_.norm != Embedding::Norm::kInner ? HUGE_VAL : 0;
  }

  /// Finds the middle of a sample of the points, and returns how far from it they usually are.
  /// Both are medians, which a few wild points cannot move.
  double find_centre(const Cloud& cloud, double* centre) {
    const int64_t dimensions = embedding_.dimensions;
    const int64_t count = std::min(cloud.columns.count, kSamples);
    const Source points = points_of(job_.search, cloud);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t column =
          cloud.columns.first + (((2 * i) + 1) * cloud.columns.count / (2 * count));
      const double* const point = place(job_.points, points.at(column, 0).data).coordinates;
      for (int64_t axis = 0; axis < dimensions; ++axis)
        samples_[(axis * count) + i] = std::isfinite(point[axis]) ? point[axis] : 0;
    }
    std::array<double, kSamples> spreads{};
    for (int64_t axis = 0; axis < dimensions; ++axis) {
      const double* const values = samples_ + (axis * count);
      const double middle = median(values, count);
      centre[axis] = middle;
      for (int64_t i = 0; i < count; ++i)
        spreads[i] = std::max(spreads[i], std::abs(values[i] - middle));
    }
    return median(spreads.data(), count);
  }

 private:
  static constexpr int64_t kSamples = 15;

  // Counting each value's rank takes no branch.
  static double median(const double* values, int64_t count) {
    double found = count > 0 ? -HUGE_VAL : 0;
    for (int64_t i = 0; i < count; ++i) {
      int below = 0;
      for (int64_t j = 0; j < count; ++j) below += values[j] < values[i] ? 1 : 0;
      const std::array choices = {found, values[i]};
      found = std::max(found, choices[below <= count / 2 ? 1 : 0]);
    }
    return found;
  }

  const SearchJob& job_;
  const Embedding& embedding_;
  double* buffer_;
  double* wide_;
  double* point_;
  double* samples_;
};

/// How far a metric's distances are from underflow and overflow where its Embedding holds.
inline double least_trusted(const SearchJob& job) { return job.is_double() ? 0x1p-990 : 0x1p-100; }
inline double most_trusted(const SearchJob& job) { return job.is_double() ? 0x1p1020 : 0x1p124; }
/// The length up to which neither a distance nor a difference on the way to it overflows.
inline double longest_trusted(const SearchJob& job) {
  const Embedding& embedding = job.embedding();
  return std::min(embedding.length_at(most_trusted(job)),
                  embedding.least_scale * embedding.low * most_trusted(job));
}

}  // namespace lanefold::detail::cpu
