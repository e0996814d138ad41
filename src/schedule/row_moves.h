// Moves between tensors and dense slabs that no strides can describe. The host and CUDA run the
// same code: a move is a list of rows, and `lanes` threads share each row.
#pragma once

#include <cmath>
#include <cstring>

#include "core/tensor/axes.h"
#include "lanefold/detail/core/long_sum.h"

namespace lanefold::detail {

/// Where condensed distances would hold the pair (row, 0). Only later columns are really there.
LANEFOLD_INLINE int64_t condensed_row(int64_t row, int64_t points) {
  const int64_t span = (2 * points) - row - 3;  // Either this or `row` is even.
  return (row % 2 == 0 ? row / 2 * span : span / 2 * row) - 1;
}

/// Row-major positions, with their byte offsets in two tensors.
using Positions = Axes<2>;

// The host's tensors may be unaligned, and a device's never are.
template <class T>
LANEFOLD_INLINE T read_at(const std::byte* from) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(from);
#else
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
#endif
}

template <class T>
LANEFOLD_INLINE void write_at(std::byte* to, T value) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<T*>(to) = value;
#else
  std::memcpy(to, &value, sizeof value);
#endif
}

/// How many of the numbers from 0 up to `end` pass a test that only the lower ones pass.
template <class Test>
LANEFOLD_INLINE int64_t count_while(int64_t end, Test passes) {
  int64_t count = 0;
  while (count < end) {
    const int64_t middle = (count + end) / 2;
    if (passes(middle))
      count = middle + 1;
    else
      end = middle;
  }
  return count;
}

template <class Visit>
LANEFOLD_INLINE void with_word_of(int bytes, Visit visit) {
  if (bytes == 1)
    visit(uint8_t{});
  else if (bytes == 2)
    visit(uint16_t{});
  else if (bytes == 4)
    visit(uint32_t{});
  else
    visit(uint64_t{});
}

/// The base of the moves. Each move names its entries of `data` in an enum Operand.
struct MoveArgs {
  std::byte* data[kMaxOperands];
  /// The slab's origin in the matrix of pairs.
  int64_t first_row, first_column;
  int64_t rows;

  /// Takes the operands and the origin from the RunArgs of one slab.
  void aim(const auto& run) {
    for (size_t i = 0; i < run.outputs.size(); ++i)
      data[i] = static_cast<std::byte*>(run.outputs[i]);
    first_row = run.first_row;
    first_column = run.first_column;
  }
  template <class T>
  LANEFOLD_INLINE T* operand(int index) const {
    return reinterpret_cast<T*>(data[index]);
  }
};

/// A move whose rows are those of a dense slab, over all its batch.
struct SlabRows : MoveArgs {
  int64_t slab_rows, slab_columns;
};

/// Merges each row of a slab of distances into that row's dense, sorted list of the nearest k. Each
/// back end has its own way to run it.
struct SelectNearest : SlabRows {
  enum Operand : uint8_t { kSlab, kListDistances, kListIndices };
  bool is_double;
  int64_t k;
  bool exclude_self;
  /// The columns of all slabs. Until the last, a back end need not keep a long list in order.
  int64_t all_columns;

  /// The slab's column that a row skips, which may lie outside it.
  LANEFOLD_INLINE int64_t skipped(int64_t row) const {
    return exclude_self ? first_row + (row % slab_rows) - first_column : slab_columns;
  }
  /// The entries that earlier slabs have put in a row's list.
  LANEFOLD_INLINE int64_t listed(int64_t row) const {
    const int64_t seen = first_column - (skipped(row) < 0 ? 1 : 0);
    return seen < k ? seen : k;
  }
};

/// Between a slab and condensed distances. Pairs on and below the diagonal read as zero, and are
/// not written.
struct TriangleMove : SlabRows {
  static constexpr const char* kName = "triangle";
  enum Operand : uint8_t { kSlab, kCondensed };
  bool to_slab;
  int bytes;
  Positions batch;
  int64_t stride;
  int64_t points;

  LANEFOLD_INLINE int64_t row_length() const { return slab_columns; }
  LANEFOLD_INLINE void run(int64_t index, int lane, int lanes) const {
    const int64_t row = first_row + (index % slab_rows);
    const int64_t start =
        batch.offset(index / slab_rows, 0) + ((condensed_row(row, points) + first_column) * stride);
    with_word_of(bytes, [&](auto zero) {
      using Word = decltype(zero);
      Word* const dense = operand<Word>(kSlab) + (index * slab_columns);
      for (int64_t column = lane; column < slab_columns; column += lanes) {
        const bool exists = first_column + column > row;
        if (to_slab)
          dense[column] =
              exists ? read_at<Word>(data[kCondensed] + (start + (column * stride))) : zero;
        else if (exists)
          write_at(data[kCondensed] + (start + (column * stride)), dense[column]);
      }
    });
  }
};

/// For compressed rows: turns each row's count, held in the entry after its own, into their starts.
struct RunningTotals {
  std::byte* starts;
  int64_t stride;
  int64_t rows;

  void aim(const auto& at) { starts = static_cast<std::byte*>(at.outputs[0]); }
};

/// For compressed rows: finds the row that each of a slab's pairs belongs to. It stays in bounds
/// even if the rows' starts are invalid.
struct FindOwners : MoveArgs {
  static constexpr const char* kName = "find_owners";
  enum Operand : uint8_t { kOwners, kStarts };
  /// The pairs in a row of the move. Most have the owner of the one before, and need no search.
  static constexpr int64_t kRun = 256;
  int64_t stride, owner_count, pairs;

  LANEFOLD_INLINE int64_t row_length() const { return kRun; }
  LANEFOLD_INLINE void run(int64_t row, int lane, int lanes) const {
    int64_t owner = 0;
    for (int64_t pair = (row * kRun) + lane; pair < (row + 1) * kRun && pair < pairs;
         pair += lanes) {
      const auto is_before = [&](int64_t later) {
        return owner + later < owner_count - 1 &&
               read_at<int64_t>(data[kStarts] + ((owner + later + 1) * stride)) <= first_row + pair;
      };
      if (is_before(0)) owner += is_before(1) ? count_while(owner_count - 1 - owner, is_before) : 1;
      operand<int64_t>(kOwners)[pair] = owner;
    }
  }
};

/// The points that a list of indices chooses. Tensor 0 of `pairs` is the indices, and tensor 1 is
/// the batch of the points. With owners, `pairs` is indexed by a pair's owner, and the indices are
/// a plain list. Without indices, each pair chooses the point at that position.
struct ChosenPoints : MoveArgs {
  enum Operand : uint8_t { kSlab, kIndices, kPoints, kWeights, kOwners };
  int bytes;
  Positions pairs;
  int64_t index_stride;
  int64_t point_count, point_stride;
  int64_t features, feature_stride;

  LANEFOLD_INLINE int64_t row_length() const { return features; }
  LANEFOLD_INLINE int64_t index_of(int64_t pair) const {
    if (data[kIndices] == nullptr) return 0;
    const int64_t offset = data[kOwners] != nullptr ? pair * index_stride : pairs.offset(pair, 0);
    return read_at<int64_t>(data[kIndices] + offset);
  }
  /// Whether the pair's index is in range. If so, `offset` is that of its point.
  LANEFOLD_INLINE bool find(int64_t pair, int64_t& offset) const {
    const int64_t index = index_of(pair);
    if (index < 0 || index >= point_count) return false;
    const int64_t* const owners = operand<int64_t>(kOwners);
    offset = pairs.offset(owners != nullptr ? owners[pair] : pair, 1) + (index * point_stride);
    return true;
  }
};

/// Copies the chosen points to a slab. A pair whose index is out of range gets a point with every
/// bit set, which is NaN in a float, and a weight of NaN unless that is 0. For -1, an empty slot,
/// the weight is 0.
struct GatherPoints : ChosenPoints {
  static constexpr const char* kName = "gather_points";
  int weight_bytes;

  LANEFOLD_INLINE void run(int64_t pair, int lane, int lanes) const {
    int64_t offset = 0;
    const bool exists = find(pair, offset);
    if (!exists && lane == 0) {
      with_word_of(weight_bytes, [&](auto zero) {
        using Word = decltype(zero);
        Word& weight = operand<Word>(kWeights)[pair];
        if (static_cast<Word>(weight << 1) != 0)
          weight = index_of(pair) == -1 ? zero : static_cast<Word>(~zero);
      });
    }
    with_word_of(bytes, [&](auto zero) {
      using Word = decltype(zero);
      const auto nan = static_cast<Word>(~zero);
      for (int64_t k = lane; k < features; k += lanes) {
        operand<Word>(kSlab)[(pair * features) + k] =
            exists ? read_at<Word>(data[kPoints] + (offset + (k * feature_stride))) : nan;
      }
    });
  }
};

/// Adds a slab's rows to dense totals, whose rounding errors collect `low_offset` bytes further on.
/// Pairs that choose the same point must be run in order, by the same threads.
struct AddToPoints : ChosenPoints {
  static constexpr const char* kName = "add_to_point";
  int64_t low_offset;

  template <class T>
  LANEFOLD_INLINE void add_value(int64_t offset, int64_t feature, T value) const {
    T& low = reinterpret_cast<T*>(data[kPoints] + offset + low_offset)[feature];
    // An infinite low part marks a total that a retry must leave as it is.
    if (!std::isinf(low))
      add_compensated(reinterpret_cast<T*>(data[kPoints] + offset)[feature], low, value);
  }

  LANEFOLD_INLINE void run(int64_t pair, int lane, int lanes) const {
    int64_t offset = 0;
    if (!find(pair, offset)) return;
    const auto add_row = [&](const auto* slab) {
      for (int64_t k = lane; k < features; k += lanes)
        add_value(offset, k, slab[(pair * features) + k]);
    };
    bytes == 4 ? add_row(operand<float>(kSlab)) : add_row(operand<double>(kSlab));
  }
};

/// Which columns a row meets. It stays within the tables even if their entries are invalid.
struct RowClouds {
  struct Columns {
    int64_t first, end;
  };
  /// The packed clouds of a batch entry, and the strides along their offsets. 0 for padded clouds.
  int64_t packed;
  int64_t strides[2];

  /// The tables are those of the row's batch entry. A side that has no lengths gives null.
  LANEFOLD_INLINE Columns columns_of(const std::byte* of_rows, const std::byte* of_columns,
                                     int64_t row) const {
    if (packed == 0) {
      if (of_rows != nullptr && row >= read_at<int64_t>(of_rows)) return {0, 0};
      return {0, of_columns != nullptr ? read_at<int64_t>(of_columns) : INT64_MAX};
    }
    const int64_t cloud = count_while(packed - 1, [&](int64_t i) {
      return read_at<int64_t>(of_rows + ((i + 1) * strides[0])) <= row;
    });
    return {read_at<int64_t>(of_columns + (cloud * strides[1])),
            read_at<int64_t>(of_columns + ((cloud + 1) * strides[1]))};
  }
};

/// Sets the pairs that do not count: those outside a row's cloud, and perhaps the diagonal.
struct FillSkipped : SlabRows {
  static constexpr const char* kName = "fill_skipped";
  enum Operand : uint8_t { kSlab, kRowTable, kColumnTable };
  bool is_double;
  double value;
  bool exclude_self;
  bool has_clouds;
  RowClouds clouds;
  /// The slab's batch, in the two tables.
  Positions batch;

  LANEFOLD_INLINE int64_t row_length() const { return has_clouds ? slab_columns : 1; }
  LANEFOLD_INLINE void run(int64_t row, int lane, int lanes) const {
    is_double ? fill<double>(row, lane, lanes) : fill<float>(row, lane, lanes);
  }

  template <class T>
  LANEFOLD_INLINE void fill(int64_t row, int lane, int lanes) const {
    T* const pairs = operand<T>(kSlab) + (row * slab_columns);
    const auto filler = static_cast<T>(value);
    const int64_t number = first_row + (row % slab_rows);
    const int64_t own = number - first_column;
    const bool has_own = exclude_self && own >= 0 && own < slab_columns;
    if (has_own && own % lanes == lane) pairs[own] = filler;
    if (!has_clouds) return;
    const auto table = [&](int side) -> const std::byte* {
      const std::byte* const start = data[kRowTable + side];
      return start != nullptr ? start + batch.offset(row / slab_rows, side) : nullptr;
    };
    const RowClouds::Columns kept = clouds.columns_of(table(0), table(1), number);
    for (int64_t column = lane; column < slab_columns; column += lanes) {
      if (first_column + column < kept.first || first_column + column >= kept.end)
        pairs[column] = filler;
    }
  }
};

/// Merges each row of a slab into that row's least key and its column. A key of -0 marks a pair
/// that does not count. Ties go to the earlier column, and NaN goes last.
struct KeepLeast : SlabRows {
  static constexpr const char* kName = "keep_least";
  enum Operand : uint8_t { kSlab, kLeast, kIndex };
  bool is_double;
  /// Whether it only sets the result of a row with no pair.
  bool opens;

  LANEFOLD_INLINE int64_t row_length() const { return opens ? 1 : slab_columns; }
  LANEFOLD_INLINE void run(int64_t row, int lane, int /*lanes*/) const {
    if (lane == 0) is_double ? merge<double, uint64_t>(row) : merge<float, uint32_t>(row);
  }

  template <class T, class Word>
  LANEFOLD_INLINE void merge(int64_t row) const {
    constexpr Word kMinusZero = Word{1} << ((8 * sizeof(Word)) - 1);
    T least = opens ? static_cast<T>(HUGE_VAL) : operand<T>(kLeast)[row];
    int64_t index = opens ? -1 : operand<int64_t>(kIndex)[row];
    for (int64_t column = 0; !opens && column < slab_columns; ++column) {
      const std::byte* const pair = data[kSlab] + (((row * slab_columns) + column) * sizeof(T));
      const auto key = read_at<T>(pair);
      const bool beats = index < 0 || (!(least <= key) && !std::isnan(key));
      if (!beats || read_at<Word>(pair) == kMinusZero) continue;
      least = key;
      index = first_column + column;
    }
    operand<T>(kLeast)[row] = least;
    operand<int64_t>(kIndex)[row] = index;
  }
};

/// From rows to 64-bit words of their bits, which are dense. Tensor 0 of `starts` is the rows.
struct PackBits : MoveArgs {
  static constexpr const char* kName = "pack_bits";
  enum Operand : uint8_t { kPoints, kWords };
  /// A feature is a byte of 8 bits, or else one bit that is set where it is not zero.
  bool is_packed;
  int bytes;
  /// The bits of a feature that count. A float's sign does not.
  uint64_t mask;
  Positions starts;
  int64_t features, feature_stride;

  LANEFOLD_INLINE int64_t features_in_word() const { return is_packed ? 8 : 64; }
  LANEFOLD_INLINE int64_t row_length() const {
    return (features + features_in_word() - 1) / features_in_word();
  }

  template <class Feature>
  LANEFOLD_INLINE uint64_t word_at(const std::byte* first, int64_t count) const {
    uint64_t word = 0;
    if (is_packed && count == 8 && feature_stride == 1) {
      memcpy(&word, first, sizeof word);
      return word;
    }
    for (int64_t k = 0; k < count; ++k) {
      const uint64_t bits = read_at<Feature>(first + (k * feature_stride)) & mask;
      word |= is_packed ? bits << (8 * k) : static_cast<uint64_t>(bits != 0) << k;
    }
    return word;
  }

  LANEFOLD_INLINE void run(int64_t row, int lane, int lanes) const {
    const std::byte* const start = data[kPoints] + starts.offset(row, 0);
    const int64_t length = row_length();
    const int64_t most = features_in_word();
    with_word_of(bytes, [&](auto zero) {
      for (int64_t index = lane; index < length; index += lanes) {
        const int64_t left = features - (index * most);
        operand<uint64_t>(kWords)[(row * length) + index] = word_at<decltype(zero)>(
            start + (index * most * feature_stride), left < most ? left : most);
      }
    });
  }
};

}  // namespace lanefold::detail
