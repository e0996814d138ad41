// Which pairs a call is about. A source hands blocks of them to a consumer, one cloud at a time.
#pragma once

#include "schedule/geometry.h"
#include "spatial/footprint.h"

namespace lanefold::detail {

/// One set of columns, and the rows that meet it. A position counts the rows of all batch entries.
struct Cloud {
  int64_t number;
  Range positions;
  Range columns;
  /// The position of its batch entry's first row.
  int64_t rows_before;
  /// The columns before its own, if all clouds are laid end to end.
  int64_t columns_before;
  const OperandPointers* data;
  /// The bytes from the start of each operand to its batch entry.
  OperandOffsets offsets;

  std::byte* operand(size_t index) const { return (*data)[index] + offsets[index]; }
  /// Its own structure, among those of all clouds.
  std::byte* share(std::byte* structures, spatial::Footprint footprint) const {
    return structures + footprint.bytes(columns_before, number);
  }
};

/// Each batch entry is one cloud, unless tables among the operands shorten it or cut it up.
struct Clouds {
  OperandAxes batch;
  /// In one batch entry.
  int64_t rows = 0;
  int64_t columns = 0;
  /// For padded clouds, the operand that says how many columns count.
  std::optional<size_t> lengths = std::nullopt;
  /// For packed clouds, the first of two operands that say where their rows and columns start, the
  /// strides along those, and the clouds in one batch entry.
  std::optional<size_t> offsets = std::nullopt;
  std::array<int64_t, 2> offset_strides = {};
  int64_t packed = 1;

  int64_t count() const { return batch.size() * packed; }
  int64_t positions() const { return batch.size() * rows; }
  int64_t points() const { return batch.size() * columns; }
  int64_t bytes_of(spatial::Footprint footprint) const {
    return footprint.bytes(points(), count());
  }

  Cloud at(const OperandPointers& data, int64_t number) const;
  Cloud holding(const OperandPointers& data, int64_t position) const;
};

}  // namespace lanefold::detail
