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
/// indices, and then the lengths, offsets and starts. Those may hold anything.
struct OpenLists {
  RowList* lists;
  std::byte* distances;
  int64_t* indices;
  const std::byte* tables[5];
  /// Of the batch, in the two lengths and in the two offsets.
  Positions lengths, offsets;
  int64_t offset_strides[2];
  int64_t start_stride;
  int64_t clouds, batch_rows, columns;
  int64_t k, entries;
  bool is_double;
  int64_t rows;

  LANEFOLD_INLINE int64_t row_length() const { return entries / rows; }
  void aim(const auto& at) {
    lists = static_cast<RowList*>(at.outputs[0]);
    distances = static_cast<std::byte*>(at.outputs[1]);
    indices = static_cast<int64_t*>(at.outputs[2]);
    for (int i = 0; i < 5; ++i) tables[i] = static_cast<const std::byte*>(at.outputs[3 + i]);
  }

  static LANEFOLD_INLINE int64_t within(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
  }

  LANEFOLD_INLINE RowList list_of(int64_t row) const {
    const int64_t batch = row / batch_rows;
    const auto length = [&](int side) {
      return read_at<int64_t>(tables[side] + lengths.offset(batch, side));
    };
    const auto offset = [&](int side, int64_t cloud) {
      return read_at<int64_t>(tables[2 + side] + offsets.offset(batch, side) +
                              (cloud * offset_strides[side]));
    };
    RowList list{0, columns, row * k, k, 0};
    if (tables[1] != nullptr) list.end = length(1);
    if (tables[0] != nullptr && row % batch_rows >= length(0)) list.end = 0;
    if (tables[2] != nullptr && clouds > 0) {
      const int64_t cloud =
          count_while(clouds - 1, [&](int64_t i) { return offset(0, i + 1) <= row % batch_rows; });
      list.first = offset(1, cloud);
      list.end = offset(1, cloud + 1);
    }
    if (tables[4] != nullptr) {
      list.start = within(read_at<int64_t>(tables[4] + (row * start_stride)), 0, entries);
      list.capacity =
          within(read_at<int64_t>(tables[4] + ((row + 1) * start_stride)), list.start, entries) -
          list.start;
    }
    return list;
  }

  LANEFOLD_INLINE void run(int64_t row, int lane, int lanes) const {
    const RowList list = list_of(row);
    if (lane == 0) lists[row] = list;
    for (int64_t i = list.start + lane; i < list.start + list.capacity; i += lanes) {
      indices[i] = -1;
      if (is_double)
        reinterpret_cast<double*>(distances)[i] = INFINITY;
      else
        reinterpret_cast<float*>(distances)[i] = INFINITY;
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

/// From the lists' sizes to their running totals.
struct SumSizes {
  const RowList* lists;
  std::byte* starts;
  int64_t stride;
  int64_t rows;

  void aim(const auto& at) {
    lists = static_cast<const RowList*>(at.outputs[0]);
    starts = static_cast<std::byte*>(at.outputs[1]);
  }
};

}  // namespace lanefold::detail::cuda
