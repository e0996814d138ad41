// Which rows of x1 meet which rows of x2.
#pragma once

#include "backend/cpu/codec.h"
#include "schedule/row_moves.h"
#include "schedule/search.h"

namespace lanefold::detail::cpu {

/// Beside the operands, a row's number among all rows of x1 in C order.
inline constexpr size_t kRowNumber = Search::kOperands;
using SearchAxes = Axes<kRowNumber + 1>;

/// One set of points, and the queries that search it.
struct Cloud {
  int64_t number;
  /// Of its batch entry.
  SearchAxes::Offsets offsets;
  /// The queries, among those of all batch entries.
  Range positions;
  /// Rows of x2.
  Range columns;
  /// Where it starts, if all clouds are laid end to end.
  int64_t points_before;
  Source points;
};

/// A batch axis along which x2 repeats counts among the rows, so its points are prepared once.
struct CloudGeometry {
  explicit CloudGeometry(const Search& search);

  int64_t clouds() const { return batch.size() * segments; }
  int64_t positions() const { return batch.size() * rows.size(); }
  int64_t points() const { return batch.size() * columns; }

  Cloud cloud(const Search::Pointers& data, int64_t number) const;
  Cloud cloud_at(const Search::Pointers& data, int64_t position) const;
  /// Calls `visit(cloud, positions)` for each cloud's share of some positions.
  void for_each_share(const Search::Pointers& data, Range all, auto visit) const {
    for (int64_t first = all.first, count = 0; first < all.end(); first += count) {
      const Cloud found = cloud_at(data, first);
      count = std::min(all.end(), found.positions.end()) - first;
      visit(found, Range{first, count});
    }
  }

  SearchAxes batch;
  SearchAxes rows;
  int64_t columns;
  /// The clouds that are packed in one batch entry.
  int64_t segments = 1;
  std::array<int64_t, 2> offset_strides{};
  int64_t point_stride;
  int64_t feature_stride;
};

/// Reads single rows of x1 or x2 in the compute type.
class RowReader {
 public:
  RowReader(const Search& search, Search::Operand operand, CpuTarget target);

  /// The row itself if it can be used as it is, else a copy in `buffer`.
  template <class T>
  const T* read(const std::byte* row, T* buffer) const {
    if (codec_.is_direct(row, 0, stride_)) return reinterpret_cast<const T*>(row);
    if (codec_.converts()) {
      codec_.load({row, 0, stride_}, bytes_of(buffer), 0, 1, features_);
    } else {
      for (int64_t i = 0; i < features_; ++i) buffer[i] = read_at<T>(row + (i * stride_));
    }
    return buffer;
  }

  bool is_direct(const Source& rows) const {
    return codec_.is_direct(rows.data, rows.row_stride, stride_);
  }
  /// Whether two rows hold the same bytes.
  bool are_same(const std::byte* a, const std::byte* b) const;

 private:
  Codec codec_;
  int64_t features_;
  int64_t stride_;
};

}  // namespace lanefold::detail::cpu
