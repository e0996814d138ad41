// The steps of a search by brute force. Each row of x1 has a list, into which slabs are merged.
#pragma once

#include "schedule/row_moves.h"

namespace lanefold::detail::cuda {

struct RowList {
  /// The columns of the row's cloud.
  int64_t first, end;
  /// Its place among the entries of all lists.
  int64_t start, capacity;
  int64_t size;
};

/// Starts each row's list, with no neighbour in it. The operands are the lists, their distances and
/// indices, the lengths, offsets and starts, and a word for `fault`. The tables may hold anything.
struct OpenLists {
  RowList* lists;
  std::byte* distances;
  int64_t* indices;
  const std::byte* tables[5];
  /// Null where the host has checked the tables. Otherwise a launch before this one sets it if one
  /// is bad, and every distance is then NaN, every index -1, and every count -1.
  int64_t* fault;
  /// Of the batch, in the two lengths and in the two offsets.
  Positions lengths, offsets;
  int64_t offset_strides[2];
  int64_t start_stride;
  int64_t batches, clouds, batch_rows, columns;
  int64_t k, entries;
  bool is_double;
  int64_t rows;

  LANEFOLD_INLINE int64_t row_length() const { return entries / rows; }
  void aim(const auto& at) {
    lists = static_cast<RowList*>(at.outputs[0]);
    distances = static_cast<std::byte*>(at.outputs[1]);
    indices = static_cast<int64_t*>(at.outputs[2]);
    for (int i = 0; i < 5; ++i) tables[i] = static_cast<const std::byte*>(at.outputs[3 + i]);
    fault = static_cast<int64_t*>(at.outputs[8]);
  }

  static LANEFOLD_INLINE int64_t within(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
  }

  LANEFOLD_INLINE int64_t length(int64_t batch, int side) const {
    return read_at<int64_t>(tables[side] + lengths.offset(batch, side));
  }
  LANEFOLD_INLINE int64_t offset(int64_t batch, int side, int64_t cloud) const {
    return read_at<int64_t>(tables[2 + side] + offsets.offset(batch, side) +
                            (cloud * offset_strides[side]));
  }
  LANEFOLD_INLINE int64_t start(int64_t row) const {
    return read_at<int64_t>(tables[4] + (row * start_stride));
  }

  /// For tables that have passed their checks.
  LANEFOLD_INLINE RowList list_of(int64_t row) const {
    const int64_t batch = row / batch_rows;
    RowList list{0, columns, row * k, k, 0};
    if (tables[1] != nullptr) list.end = length(batch, 1);
    if (tables[0] != nullptr && row % batch_rows >= length(batch, 0)) list.end = 0;
    if (tables[2] != nullptr && clouds > 0) {
      const int64_t cloud = count_while(
          clouds - 1, [&](int64_t i) { return offset(batch, 0, i + 1) <= row % batch_rows; });
      list.first = offset(batch, 1, cloud);
      list.end = offset(batch, 1, cloud + 1);
    }
    if (tables[4] != nullptr) {
      list.start = start(row);
      list.capacity = start(row + 1) - list.start;
    }
    return list;
  }

  /// It has no columns, and an even share of the entries to spoil.
  LANEFOLD_INLINE RowList spoiled_list(int64_t row) const {
    const int64_t share = (entries + rows - 1) / rows;
    const int64_t first = within(row * share, 0, entries);
    return {0, 0, first, within(share, 0, entries - first), -1};
  }

  LANEFOLD_INLINE void run(int64_t row, int lane, int lanes) const {
    const bool is_spoiled = fault != nullptr && *fault != 0;
    const RowList list = is_spoiled ? spoiled_list(row) : list_of(row);
    const float distance = is_spoiled ? NAN : INFINITY;
    if (lane == 0) lists[row] = list;
    for (int64_t i = list.start + lane; i < list.start + list.capacity; i += lanes) {
      indices[i] = -1;
      if (is_double)
        reinterpret_cast<double*>(distances)[i] = distance;
      else
        reinterpret_cast<float*>(distances)[i] = distance;
    }
  }
};

/// Merges a slab into its rows' lists, or only counts. The operands are the slab, the slab's part
/// of the lists, and all distances and indices.
struct MergeLists : SelectNearest {
  std::byte* lists;
  Positions list_positions;
  bool has_limit;
  double limit;
  bool counts;

  void aim(const auto& at) {
    SelectNearest::aim(at);
    lists = static_cast<std::byte*>(at.outputs[3]);
  }
};

}  // namespace lanefold::detail::cuda
