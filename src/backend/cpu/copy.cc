#include "backend/cpu/copy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace lanefold::detail {
namespace {

template <size_t kSize>
void copy_sized(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                int64_t count) {
  if (from_stride == 0 && to_stride == kSize) {  // Apart, so that the compiler vectorises it.
    std::array<std::byte, kSize> value;
    std::memcpy(value.data(), from, kSize);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + (i * kSize), value.data(), kSize);
    return;
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + (i * to_stride), from + (i * from_stride), kSize);
}

// Elements of kSize to 2 * kSize bytes, as two pieces that overlap.
template <size_t kSize>
void copy_in_two(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                 int64_t count, int64_t size) {
  for (int64_t i = 0; i < count; ++i, from += from_stride, to += to_stride) {
    std::memcpy(to, from, kSize);
    std::memcpy(to + size - kSize, from + size - kSize, kSize);
  }
}

// Squares with rows of 16 bytes, which every target can shuffle.
template <class Word>
struct Squares {
  static constexpr int64_t kSide = 16 / sizeof(Word);
  using Row [[gnu::vector_size(16)]] = Word;

  template <size_t kFirst, size_t... I>
  static Row interleave(Row a, Row b, std::index_sequence<I...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kFirst + (I / 2) + (I % 2 * kSide))...);
  }

  static void transpose_one(const std::byte* from, int64_t from_pitch, std::byte* to,
                            int64_t to_pitch) {
    constexpr std::make_index_sequence<kSide> kLanes;
    Row rows[kSide];
    for (int64_t i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + (i * from_pitch), sizeof(Row));
    // log2(kSide) perfect shuffles are a transposition.
    for (int64_t round = 1; round < kSide; round *= 2) {
      Row before[kSide];
      for (int64_t i = 0; i < kSide; ++i) before[i] = rows[i];
      for (int64_t i = 0; i < kSide / 2; ++i) {
        rows[2 * i] = interleave<0>(before[i], before[i + (kSide / 2)], kLanes);
        rows[(2 * i) + 1] = interleave<kSide / 2>(before[i], before[i + (kSide / 2)], kLanes);
      }
    }
    for (int64_t i = 0; i < kSide; ++i) std::memcpy(to + (i * to_pitch), &rows[i], sizeof(Row));
  }

  // The last squares overlap those before them.
  static void transpose(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                        int64_t rows, int64_t columns) {
    const auto move = [&](int64_t row, int64_t column) {
      row = std::min(row, rows - kSide);
      column = std::min(column, columns - kSide);
      transpose_one(from + (row * from_pitch) + (column * int64_t{sizeof(Word)}), from_pitch,
                    to + (column * to_pitch) + (row * int64_t{sizeof(Word)}), to_pitch);
    };
    // The inner loop takes the short side, so that each cache line is met in one stretch.
    if (rows <= columns) {
      for (int64_t column = 0; column < columns; column += kSide) {
        for (int64_t row = 0; row < rows; row += kSide) move(row, column);
      }
    } else {
      for (int64_t row = 0; row < rows; row += kSide) {
        for (int64_t column = 0; column < columns; column += kSide) move(row, column);
      }
    }
  }
};

// From dense rows to dense columns. False if the block does not suit.
bool transpose(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
               int64_t rows, int64_t columns, int64_t size) {
  if ((size != 2 && size != 4 && size != 8) || std::min(rows, columns) * size < 16) return false;
  const auto run = size == 2   ? Squares<uint16_t>::transpose
                   : size == 4 ? Squares<uint32_t>::transpose
                               : Squares<uint64_t>::transpose;
  run(from, from_pitch, to, to_pitch, rows, columns);
  return true;
}

}  // namespace

void copy_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count, int64_t size) {
  if (from_stride == size && to_stride == size) {
    std::memcpy(to, from, count * size);
    return;
  }
  if (size <= 64 && std::has_single_bit(static_cast<uint64_t>(size))) {
    static constexpr std::array kSized = {copy_sized<1>, copy_sized<2>,  copy_sized<4>,
                                          copy_sized<8>, copy_sized<16>, copy_sized<32>,
                                          copy_sized<64>};
    return kSized[std::countr_zero(static_cast<uint64_t>(size))](from, from_stride, to, to_stride,
                                                                 count);
  }
  if (size < 4 || size > 128) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + (i * to_stride), from + (i * from_stride), size);
    return;
  }
  const auto copy = size < 8    ? copy_in_two<4>
                    : size < 16 ? copy_in_two<8>
                    : size < 32 ? copy_in_two<16>
                    : size < 64 ? copy_in_two<32>
                                : copy_in_two<64>;
  copy(from, from_stride, to, to_stride, count, size);
}

void copy_block(const Source& from, const Destination& to, int64_t rows, int64_t columns,
                int64_t size) {
  constexpr int64_t kShort = 8;
  if (from.column_stride == size && to.column_stride == size) {
    copy_strided(from.data, from.row_stride, to.data, to.row_stride, rows, columns * size);
    return;
  }
  if (from.column_stride == size && to.row_stride == size &&
      transpose(from.data, from.row_stride, to.data, to.column_stride, rows, columns, size))
    return;
  // Long rows that each repeat one value are filled. Transposing them would thrash the cache sets.
  const bool fills_rows = from.column_stride == 0 && columns >= 64;
  if (from.row_stride == size && to.column_stride == size && !fills_rows &&
      transpose(from.data, from.column_stride, to.data, to.row_stride, columns, rows, size))
    return;
  const bool columns_are_nearer =
      std::max(std::abs(from.column_stride), std::abs(to.column_stride)) <=
      std::max(std::abs(from.row_stride), std::abs(to.row_stride));
  if (std::min(rows, columns) < kShort ? columns >= rows : columns_are_nearer) {
    for (int64_t row = 0; row < rows; ++row) {
      copy_strided(from.at(row, 0).data, from.column_stride, to.at(row, 0).data, to.column_stride,
                   columns, size);
    }
  } else {
    for (int64_t column = 0; column < columns; ++column) {
      copy_strided(from.at(0, column).data, from.row_stride, to.at(0, column).data, to.row_stride,
                   rows, size);
    }
  }
}

}  // namespace lanefold::detail
