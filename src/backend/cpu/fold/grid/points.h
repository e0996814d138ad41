// A cloud as the Gaussian grid sees it: coordinates, fields and lengthscales.
#pragma once

#include "backend/cpu/fold/chunk.h"

namespace lanefold::detail::cpu {

struct Extent {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  bool holds(double value) const { return value >= low && value <= high; }
  bool is_finite() const { return std::isfinite(low) && std::isfinite(high); }
  double width() const { return high - low; }
  Extent grown(double by) const { return {low - by, high + by}; }
  Extent within(const Extent& other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  Extent with(const Extent& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

template <class T>
class GridPoints {
 public:
  struct Field {
    Extent extent;
    /// The sum of its magnitudes.
    double mass = 0;
  };

  GridPoints(const FoldJob& job, Arena& arena);

  /// False if the grid cannot serve the cloud: the lengthscales differ between points, a column
  /// that is not masked is not finite, or a factor may have underflowed.
  /// Each of the crew has the memory of a Tools.
  bool open(const Cloud& cloud, const Points& rows, const Crew& crew);

  struct Tools {
    Tools(const FoldJob& job, Arena& arena);
    FoldChunk<T> chunk;
    /// For the second block of the Gaussian's loops.
    T* slots;
  };

  /// Points count from the first of their side's.
  T* coordinates(graph::Side side, int feature) const { return array(side, feature); }
  T* field(int number) const { return array(graph::kColumnSide, form.dimensions + number); }

  const graph::GaussianForm& form;
  /// By Side.
  std::array<Points, 2> ranges{};
  /// By Side and feature. Ends that are not finite say that some point is not.
  std::array<std::array<Extent, 3>, 2> extents{};
  std::array<double, 3> lengthscales{};
  Field* fields;

 private:
  T* array(graph::Side side, int number) const { return values_[side] + (number * pitches_[side]); }
  void open_block(const Tools& tools, graph::Side side, int64_t first) const;
  void measure(int64_t task);
  bool are_strays_masked() const;

  const FoldJob& job_;
  std::array<int64_t, 2> pitches_;
  std::array<T*, 2> values_;
};

}  // namespace lanefold::detail::cpu
