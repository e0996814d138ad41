// The steps of a search by brute force. Each row of x1 has a list, into which its pairs are merged.
#pragma once

#include "lanefold/detail/cuda/kernel.h"
#include "schedule/limit.h"

namespace lanefold::detail::cuda {

/// Starts each row's list, with no neighbour in it.
struct OpenLists : MoveArgs {
  /// The lengths and the offsets each have a table for x1 and then one for x2. kFault is absent if
  /// the host has checked the tables. Otherwise an earlier launch sets that word if a table is bad,
  /// and every distance is then NaN, every index -1, and every count -1. kLists may be absent
  /// if there are no tables.
  enum Operand : uint8_t {
    kLists,
    kSizes,
    kListDistances,
    kListIndices,
    kFault,
    kStarts,
    kRadii,
    kLengths
  };
  static constexpr int kOffsets = kLengths + 2;
  /// The batch entries' positions in the two tables of lengths, and in the two of offsets.
  Positions lengths, offsets;
  int64_t offset_strides[2];
  int64_t start_stride;
  int64_t batches, clouds, batch_rows, columns;
  int64_t k, entries;
  /// The rows' positions in the radii, and the limit of all rows.
  Positions radii;
  double limit;
  DType dtype;

  LANEFOLD_INLINE int64_t row_length() const { return entries / rows; }
  LANEFOLD_INLINE bool has(int table) const { return data[table] != nullptr; }

  static LANEFOLD_INLINE int64_t within(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
  }

  LANEFOLD_INLINE int64_t length(int64_t batch, int side) const {
    return read_at<int64_t>(data[kLengths + side] + lengths.offset(batch, side));
  }
  LANEFOLD_INLINE int64_t offset(int64_t batch, int side, int64_t cloud) const {
    return read_at<int64_t>(data[kOffsets + side] + offsets.offset(batch, side) +
                            (cloud * offset_strides[side]));
  }
  LANEFOLD_INLINE int64_t start(int64_t row) const {
    return read_at<int64_t>(data[kStarts] + (row * start_stride));
  }

  /// For tables that have passed their checks.
  LANEFOLD_INLINE RowList list_of(int64_t row) const {
    const int64_t batch = row / batch_rows;
    RowList list{0, columns, row * k, k, limit};
    if (has(kRadii)) list.limit = limit_of_row(data[kRadii] + radii.offset(row, 0), dtype, limit);
    if (has(kLengths + 1)) list.end = length(batch, 1);
    if (has(kLengths) && row % batch_rows >= length(batch, 0)) list.end = 0;
    if (has(kOffsets) && clouds > 0) {
      const int64_t cloud = count_while(
          clouds - 1, [&](int64_t i) { return offset(batch, 0, i + 1) <= row % batch_rows; });
      list.first = offset(batch, 1, cloud);
      list.end = offset(batch, 1, cloud + 1);
    }
    if (has(kStarts)) {
      list.start = start(row);
      list.capacity = start(row + 1) - list.start;
    }
    return list;
  }

  /// The list after a bad table: no columns, and an even share of the entries to fill with NaN.
  LANEFOLD_INLINE RowList spoiled_list(int64_t row) const {
    const int64_t share = (entries + rows - 1) / rows;
    const int64_t first = within(row * share, 0, entries);
    return {0, 0, first, within(share, 0, entries - first), limit};
  }

  LANEFOLD_INLINE void run(int64_t row, int lane, int lanes) const {
    const bool is_spoiled = has(kFault) && *operand<int64_t>(kFault) != 0;
    const RowList list = is_spoiled ? spoiled_list(row) : list_of(row);
    const float distance = is_spoiled ? NAN : INFINITY;
    if (lane == 0 && has(kLists)) operand<RowList>(kLists)[row] = list;
    if (lane == 0) operand<int64_t>(kSizes)[row] = is_spoiled ? -1 : 0;
    for (int64_t i = list.start + lane; i < list.start + list.capacity; i += lanes) {
      operand<int64_t>(kListIndices)[i] = -1;
      if (dtype == DType::kFloat64)
        operand<double>(kListDistances)[i] = distance;
      else
        operand<float>(kListDistances)[i] = distance;
    }
  }
};

/// Merges a slab into its rows' lists, or only counts. The distances and indices are those of all
/// rows, and two more operands are the slab's parts of the RowLists and of their sizes.
struct MergeLists : SelectNearest {
  static constexpr int kLists = kListIndices + 1;
  static constexpr int kSizes = kLists + 1;
  Positions list_positions;
  bool counts;
};

/// Sorts the lists that a scan has filled in any order. Its operands are the first four of
/// OpenLists.
struct SortLists : MoveArgs {};

}  // namespace lanefold::detail::cuda
