#pragma once

#include <optional>

#include "backend/cpu/codec.h"
#include "backend/cpu/map/run_map.h"
#include "schedule/pair_geometry.h"

namespace lanefold::detail::cpu {

/// One of the N tensors of a call, read and written in tiles of the compute type T. Where only the
/// codec knows that type, T is std::byte.
template <class T, size_t N = kPairOperands>
class Matrix {
 public:
  Matrix(std::byte* data, size_t operand, const Axes<N>& rows, const Axes<N>& columns,
         const Codec& codec)
      : data_(data), operand_(operand), rows_(rows), columns_(columns), codec_(codec) {}

  Matrix transposed() const { return {data_, operand_, columns_, rows_, codec_}; }
  /// Whether memory runs down the columns.
  bool is_column_major() const {
    return row_stride() == codec_.size() && column_stride() != codec_.size();
  }

  /// Whether each row starts where the last one ends, and is in the compute type.
  bool has_abutting_rows() const {
    return rows_.rank() == 1 && columns_.rank() == 1 &&
           row_stride() == columns_.size() * codec_.size() &&
           codec_.is_direct(data_, row_stride(), column_stride());
  }

  /// The tensor's own memory, in its own dtype, if that is aligned rows with no gaps in them.
  std::optional<Tile<std::byte>> dense(Range rows, Range columns) const {
    if (!rows_.is_one_run(rows.first, rows.count) ||
        !columns_.is_one_run(columns.first, columns.count)) {
      return std::nullopt;
    }
    std::byte* const first =
        data_ + rows_.offset(rows.first, operand_) + columns_.offset(columns.first, operand_);
    if (!codec_.is_dense(first, row_stride(), column_stride())) return std::nullopt;
    return Tile<std::byte>{first, row_stride()};
  }

  /// The tensor's own memory, where a kernel can use it as it is.
  std::optional<Tile<T>> direct(Range rows, Range columns) const {
    const auto tile = codec_.converts() ? std::nullopt : dense(rows, columns);
    if (!tile) return std::nullopt;
    return Tile<T>{reinterpret_cast<T*>(tile->data), tile->pitch / int64_t{sizeof(T)}};
  }

  /// The tensor's own memory if possible, else a copy in `buffer`.
  Tile<T> read(Range rows, Range columns, Tile<T> buffer) const {
    if (const auto tile = direct(rows, columns)) return *tile;
    load(rows, columns, buffer);
    return buffer;
  }

  void load(Range rows, Range columns, Tile<T> to) const {
    for_each_block(rows, columns, to,
                   [&](std::byte* stored, Tile<T> tile, int64_t height, int64_t width) {
                     codec_.load({stored, row_stride(), column_stride()}, tile.bytes(),
                                 tile.byte_pitch(), height, width);
                   });
  }

  void store(Range rows, Range columns, Tile<T> from) const {
    for_each_block(rows, columns, from,
                   [&](std::byte* stored, Tile<T> tile, int64_t height, int64_t width) {
                     codec_.store(tile.bytes(), tile.byte_pitch(),
                                  {stored, row_stride(), column_stride()}, height, width);
                   });
  }

  /// Points at each row's `columns`: in the tensor if possible, else in
  /// a copy in `buffer`. Unlike `direct`, this allows rows at uneven distances.
  void point_at_rows(Range rows, Range columns, T* buffer, const void** pointers) const {
    const std::byte* const start = data_ + columns_.offset(columns.first, operand_);
    bool is_direct = columns_.is_one_run(columns.first, columns.count);
    rows_.for_each_run_of(
        operand_, rows.first, rows.count, [&](int64_t done, int64_t offset, int64_t length) {
          is_direct = is_direct && codec_.is_direct(start + offset, row_stride(), column_stride());
          for (int64_t i = 0; i < length; ++i)
            pointers[done + i] = start + offset + (i * row_stride());
        });
    if (is_direct) return;
    load(rows, columns, {buffer, columns.count});
    for (int64_t i = 0; i < rows.count; ++i) pointers[i] = buffer + (i * columns.count);
  }

 private:
  int64_t row_stride() const { return rows_.inner_strides()[operand_]; }
  // A single column is dense whatever its stride.
  int64_t column_stride() const {
    return columns_.size() == 1 ? codec_.size() : columns_.inner_strides()[operand_];
  }

  template <class Visit>
  void for_each_block(Range rows, Range columns, Tile<T> tile, Visit visit) const {
    const int64_t units = std::is_same_v<T, std::byte> ? codec_.computed_size() : 1;
    rows_.for_each_run_of(
        operand_, rows.first, rows.count, [&](int64_t row, int64_t row_offset, int64_t height) {
          columns_.for_each_run_of(operand_, columns.first, columns.count,
                                   [&](int64_t column, int64_t offset, int64_t width) {
                                     visit(data_ + row_offset + offset,
                                           tile.at(row, column * units), height, width);
                                   });
        });
  }

  std::byte* data_;
  size_t operand_;
  const Axes<N>& rows_;
  const Axes<N>& columns_;
  const Codec& codec_;
};

/// Moves each tensor's pointer to one position along `axes`. Absent tensors stay null.
inline PairPointers moved_along(const PairAxes& axes, PairPointers data, int64_t position) {
  const PairOffsets offsets = axes.at(position);
  for (size_t i = 0; i < data.size(); ++i) data[i] += data[i] != nullptr ? offsets[i] : 0;
  return data;
}

}  // namespace lanefold::detail::cpu
