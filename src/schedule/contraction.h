// The one schedule behind every metric that is made at run time, and all its derivatives.
#pragma once

#include "core/tensor/axes.h"
#include "graph/lower.h"
#include "lanefold/detail/plan/variants.h"

namespace lanefold::detail {

/// A matrix product with a formula in place of the multiplication. For each row and column, it
/// folds terms along the depth, in the order of kSumBlock. So no layout or tiling changes a bit.
struct Contraction {
  /// What an input varies with: the row and the depth, the column and the depth, or a result.
  enum Role : uint8_t { kRow, kColumn, kCell };
  struct Strides {
    int64_t row = 0;
    int64_t column = 0;
    int64_t depth = 0;
  };

  /// From the inputs and the sums so far, to the next sums.
  graph::Kernel step;
  std::vector<Role> roles;
  /// The opcode of each sum.
  std::vector<Opcode> reductions;
  /// Whether the last input is 0 where the results are not needed.
  bool is_masked = false;
  /// This many sums, the last ones, are over the rows: they have a result for each depth and
  /// column.
  int row_sums = 0;

  /// float32 or float64.
  DType dtype = DType::kFloat32;
  Axes<kMaxStepOperands> batch = {};
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 0;
  /// In bytes: the inputs, then the results.
  std::array<Strides, kMaxStepOperands> strides{};

  int inputs() const { return static_cast<int>(roles.size()); }
  int sums() const { return static_cast<int>(reductions.size()); }
  int cell_sums() const { return sums() - row_sums; }
  int count(Role role) const { return static_cast<int>(std::ranges::count(roles, role)); }

  /// The same results, with rows and columns in each other's places. Not with `row_sums`.
  Contraction exchanged() const {
    Contraction other = *this;
    std::swap(other.rows, other.columns);
    for (Role& role : other.roles) role = role == kRow ? kColumn : role == kColumn ? kRow : kCell;
    for (Strides& each : other.strides) std::swap(each.row, each.column);
    return other;
  }

  /// With the step's code, it tells kernels apart.
  std::string form() const {
    std::string text = is_masked ? "m" : std::to_string(row_sums);
    for (const Role role : roles) text += "rcx"[role];
    for (const Opcode reduction : reductions) text += static_cast<char>(reduction);
    return text;
  }
};

/// A reducer of reducers.h, by its name there, with its compiled kernels for plain values.
struct Combiner {
  std::string_view name;
  const ReduceVariant& of_values;
};

/// For a kernel whose operands are all stored as `dtype`.
inline Variant operands_of(const graph::Kernel& kernel, DType dtype) {
  Variant variant{kernel.inputs, kernel.inputs + static_cast<int>(kernel.code.results.size())};
  variant.types.fill({dtype, compute_dtype(dtype)});
  return variant;
}

}  // namespace lanefold::detail
