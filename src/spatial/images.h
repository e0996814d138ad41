// Periodic clouds as open ones: the points wrapped into their cell, and every image of them that
// lies within reach of it. A search of the first among the second finds each periodic pair once.
#pragma once

#include <cstdint>
#include <vector>

#include "spatial/lattice.h"

namespace lanefold::detail::spatial {

/// Counts a cell's own vectors, modulo 2^32.
using Shift = std::array<uint32_t, kMostCellFeatures>;

struct PeriodicCloud {
  int64_t points;
  Lattice lattice;
  /// The row of the cell that each of the lattice's given vectors was.
  std::array<int, kMostCellFeatures> axes;

  /// About how many images its points have.
  double images_within(double reach) const;
  /// At least how many pairs this many finite points have.
  double least_pairs(int64_t finite, double reach) const;
};

struct Images {
  struct Image {
    uint32_t point;
    Shift shift;
  };

  /// Takes dense rows of `width` coordinates. A point that is not finite gets no image.
  Images(std::vector<double> points, int64_t width, std::span<const PeriodicCloud> clouds,
         double reach);

  int64_t features;
  /// The coordinates of the wrapped points, and of the images.
  std::vector<double> rows;
  std::vector<double> columns;
  std::vector<Image> images;
  /// The shift from a row to a column is the sum of the row's wrap and the image's shift.
  std::vector<Shift> wraps;
  /// The column that is each row's point itself, or -1. Images come in the order of their points.
  /// Of a point's own, those before it have a shift whose first entry that is not 0 is negative.
  std::vector<int64_t> own_columns;
  /// Where each cloud's images start, and where the last end.
  std::vector<int64_t> cloud_starts;
  /// Whether every shift between two points is an int32.
  bool shifts_fit = true;
};

}  // namespace lanefold::detail::spatial
