// The tables lengths1, lengths2, offsets1 and offsets2, which cut the pairs into clouds.
#pragma once

#include <array>

#include "held.h"

namespace lanefold::fuzz {

inline constexpr size_t kTables = 4;
inline constexpr size_t kFirstOffsets = 2;

/// `pairs` is the shape of the matrix. Rarely an entry is out of range.
std::vector<Real> draw_table(Choices& choices, size_t table, const Shape& shape,
                             const Shape& pairs);

struct Clouds {
  Shape pairs;
  std::array<std::optional<Array>, kTables> tables = {};

  bool are_valid() const;
  /// For valid tables. `row` counts through all the batch.
  bool meet(int64_t row, int64_t column) const;
};

/// No clouds, padded ones or packed ones, for a matrix with one batch axis.
struct HeldClouds : Clouds {
  HeldClouds(Choices& choices, const Shape& shape);

  std::optional<DLTensor> tensor(size_t table) const;

  std::array<std::optional<Held>, kTables> held;
};

}  // namespace lanefold::fuzz
