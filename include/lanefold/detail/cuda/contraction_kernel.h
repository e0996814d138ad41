// The contraction schedule. A thread keeps a square of results in registers, so that each value it
// loads serves a whole side.
#pragma once

#include "lanefold/detail/cuda/memory.h"

namespace lanefold::detail::cuda {

/// Initial, Step and Merge are Codes, as generated.h describes. kRowInputs and kColumnInputs have a
/// bit for each input with that role, and the other inputs belong to a cell. With kIsMasked the
/// last input is a mask. Up to kLevels sums of blocks wait to be merged.
template <class Initial, class Step, class Merge, uint32_t kRowInputs, uint32_t kColumnInputs,
          bool kIsMasked, int kSide, int kLevels>
struct ContractionKernel : KernelBody<ContractionArgs> {
  using T = typename Step::T;
  static constexpr int kSums = Step::kResults;
  static constexpr int kInputs = Step::kInputs - kSums;
  static constexpr int kCells = kSide * kSide;

  // A square's cells past the edge repeat its last row or column, and are not stored.
  struct Square {
    const Args& args;
    int64_t first_row = 0;
    int64_t first_column = 0;
    std::byte* data[kInputs + kSums] = {};

    LANEFOLD_DEVICE Square(const Args& call, int64_t number) : args(call) {
      first_column = take_digit(number, args.column_groups);
      first_row = take_digit(number, args.row_groups) * kSide;
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs + kSums; ++i) data[i] = args.data[i];
      LANEFOLD_UNROLL_BY(1) for (int axis = args.batch_rank - 1; axis >= 0; --axis) {
        const int64_t index = axis > 0 ? number % args.batch_extents[axis] : number;
        if (axis > 0) number /= args.batch_extents[axis];
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs + kSums; ++i) {
          data[i] += index * args.batch_strides[axis][i];
        }
      }
    }

    LANEFOLD_DEVICE int64_t row(int cell) const { return first_row + (cell / kSide); }
    LANEFOLD_DEVICE int64_t column(int cell) const {
      return first_column + (cell % kSide * args.column_groups.value);
    }

    // Strides that the role rules out are left out, so that the compiler sees equal loads.
    LANEFOLD_DEVICE T* at(int operand, int cell, int64_t depth) const {
      const bool of_row = ((kRowInputs >> operand) & 1U) != 0;
      const bool of_column = ((kColumnInputs >> operand) & 1U) != 0;
      const int64_t* const strides = args.strides[operand];
      return reinterpret_cast<T*>(
          data[operand] + (of_column ? 0 : smaller(row(cell), args.rows - 1) * strides[0]) +
          (of_row ? 0 : smaller(column(cell), args.columns - 1) * strides[1]) +
          (of_row || of_column ? depth * strides[2] : 0));
    }

    LANEFOLD_DEVICE bool is_needed() const {
      bool any = !kIsMasked;
      LANEFOLD_UNROLL_ALL for (int cell = 0; kIsMasked && cell < kCells; ++cell) {
        any = any || *at(kInputs - 1, cell, 0) != 0;
      }
      return any;
    }

    LANEFOLD_DEVICE void step(int64_t depth, T (&sums)[kCells][kSums]) const {
      LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; ++cell) {
        T values[kInputs + kSums + Step::kParams];
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs; ++i) values[i] = *at(i, cell, depth);
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) values[kInputs + i] = sums[cell][i];
        LANEFOLD_UNROLL_ALL for (int i = 0; i < Step::kParams; ++i) {
          values[kInputs + kSums + i] = args.params[i].template as<T>();
        }
        Step::run(values, sums[cell]);
      }
    }
  };

  static LANEFOLD_DEVICE void merge(const T (&earlier)[kCells][kSums], T (&sums)[kCells][kSums]) {
    LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; ++cell) {
      T values[2 * kSums];
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) {
        values[i] = earlier[cell][i];
        values[kSums + i] = sums[cell][i];
      }
      Merge::run(values, sums[cell]);
    }
  }

  static LANEFOLD_DEVICE void fold(const Square& square, int64_t depth, T (&sums)[kCells][kSums]) {
    T waiting[kLevels + 1][kCells][kSums];
    int levels = 0;
    LANEFOLD_UNROLL_BY(1) for (int64_t block = 0;; ++block) {
      const int64_t end = smaller((block + 1) * kSumBlock, depth);
      LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; ++cell)
          Initial::run(nullptr, sums[cell]);
      LANEFOLD_UNROLL_BY(1) for (int64_t k = block * kSumBlock; k < end; ++k) square.step(k, sums);
      if constexpr (kLevels == 0) return;
      LANEFOLD_UNROLL_BY(1)
      for (int left = merges_after(block, end == depth, levels); left > 0; --left) {
        merge(waiting[--levels], sums);
      }
      if (end == depth) return;
      memcpy(waiting[levels++], sums, sizeof sums);
    }
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    LANEFOLD_UNROLL_BY(1)
    for (int64_t number = grid_thread(); number < args.threads; number += grid_threads()) {
      const Square square(args, number);
      T sums[kCells][kSums];
      fold(square, square.is_needed() ? args.depth : 0, sums);
      LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; ++cell) {
        if (square.row(cell) >= args.rows || square.column(cell) >= args.columns) continue;
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) * square.at(kInputs + i, cell, 0) =
            sums[cell][i];
      }
    }
  }
};

}  // namespace lanefold::detail::cuda
