// The periodic vectors of a cell, in a basis of short ones.
#pragma once

#include <array>
#include <optional>
#include <span>

namespace lanefold::detail::spatial {

inline constexpr int kMostCellFeatures = 3;

/// Entries beyond the features are 0.
using CellVector = std::array<double, kMostCellFeatures>;

/// The inner product of the first three entries.
auto product_of(const auto& a, const auto& b) {
  return (a[0] * b[0]) + (a[1] * b[1]) + (a[2] * b[2]);
}

struct Lattice {
  /// Nothing if the vectors, which are finite, have no volume.
  static std::optional<Lattice> of(std::span<const CellVector> given);

  int count = 0;
  std::array<CellVector, kMostCellFeatures> vectors = {};
  /// The whole numbers that make each of those from the given vectors.
  std::array<CellVector, kMostCellFeatures> coefficients = {};
  /// A point's product with one of these is its coordinate along that vector.
  std::array<CellVector, kMostCellFeatures> duals = {};
  /// The length, area or volume of one cell.
  long double volume = 1;
};

}  // namespace lanefold::detail::spatial
