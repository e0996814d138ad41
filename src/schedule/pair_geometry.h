#pragma once

#include <optional>
#include <utility>

#include "core/range.h"
#include "core/tensor/axes.h"
#include "lanefold/detail/core/dtype.h"
#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail {

using PairAxes = Axes<kPairOperands>;
using PairOffsets = PairAxes::Offsets;
using PairPointers = std::array<std::byte*, kPairOperands>;

/// A pairwise call as batch x rows x columns x features. A batch axis along which one input is
/// broadcast counts among the other's rows, so its gradient needs no separate sum.
struct PairGeometry {
  PairAxes batch;
  PairAxes rows;
  PairAxes columns;
  PairAxes features;
  DType dtype = DType::kFloat32;
  /// Of the inputs that are stored in another dtype.
  std::array<std::optional<DType>, kPairOperands> converted_from{};

  DType stored(PairOperand operand) const { return converted_from[operand].value_or(dtype); }
  int64_t pairs() const { return batch.size() * rows.size() * columns.size(); }

  /// The same pairs, with the two inputs in each other's places.
  PairGeometry exchanged() const {
    return {exchange(batch), exchange(columns),       exchange(rows), exchange(features),
            dtype,           exchange(converted_from)};
  }

  /// The same pairs as one long row, in which each column has a row of its own.
  PairGeometry flattened() const {
    PairGeometry flat{{}, {}, batch, features, dtype, converted_from};
    flat.columns.append(rows);
    flat.columns.append(columns);
    return flat;
  }

  template <class Value>
  static std::array<Value, kPairOperands> exchange(std::array<Value, kPairOperands> values) {
    std::swap(values[kRowData], values[kColumnData]);
    std::swap(values[kRowGradient], values[kColumnGradient]);
    return values;
  }

  static PairAxes exchange(const PairAxes& axes) {
    PairAxes result;
    for (int axis = 0; axis < axes.rank(); ++axis)
      result.push(axes.extent(axis), exchange(axes.strides(axis)));
    return result;
  }
};

}  // namespace lanefold::detail
