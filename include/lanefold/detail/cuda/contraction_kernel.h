// The contraction schedule. Where there are enough rows and columns, the inputs pass through panels
// and each thread keeps a square of results in registers. Otherwise a thread computes one result.
#pragma once

#include "lanefold/detail/cuda/panel.h"

namespace lanefold::detail::cuda {

/// Initial, Step and Merge are Codes, as generated.h describes. kRowInputs and kColumnInputs have a
/// bit for each input with that role, and the other inputs belong to a cell. With kIsMasked the
/// last input is a mask. A kSquare of 1 uses no panels. kSplitDepthLevels is the height of the tree
/// over one split's blocks of terms.
template <class Initial, class Step, class Merge, uint32_t kRowInputs, uint32_t kColumnInputs,
          bool kIsMasked, int kSquare, int kPanelDepth, int kSplitDepthLevels>
struct ContractionKernel : KernelBody<ContractionArgs> {
  using T = typename Step::T;
  using Panel = cuda::Panel<T, kSquare, kPanelDepth>;
  static constexpr int kSums = Step::kResults;
  static constexpr int kInputs = Step::kInputs - kSums;
  static constexpr int kCells = kSquare * kSquare;
  static constexpr bool kIsTiled = kSquare > 1;
  static constexpr bool kIsLight = Step::kCost <= kLightStep;
  static constexpr int kBlocks = 2;

  static constexpr bool of_row(int input) { return ((kRowInputs >> input) & 1U) != 0; }
  static constexpr bool of_column(int input) { return ((kColumnInputs >> input) & 1U) != 0; }
  static constexpr bool of_cell(int input) { return !of_row(input) && !of_column(input); }
  static constexpr int panels_before(int input) {
    int count = 0;
    for (int i = 0; i < input; ++i) count += of_cell(i) ? 0 : 1;
    return count;
  }

  struct Panels {
    Panel of[panels_before(kInputs) > 0 ? panels_before(kInputs) : 1];
  };
  using Shared = std::conditional_t<kIsTiled, Panels, NothingShared>;

  /// A tile, or one result. Cells past the edge repeat its last row or column, and are not stored.
  struct Unit {
    const Args& args;
    int64_t split = 0;
    int64_t batch = 0;
    int64_t first_row = 0;
    int64_t first_column = 0;
    std::byte* data[kInputs + kSums] = {};

    LANEFOLD_DEVICE Unit(const Args& call, int64_t number, int side) : args(call), split(number) {
      first_column = take_digit(split, args.column_units) * side;
      first_row = take_digit(split, args.row_units) * side;
      number = batch = take_digit(split, args.batches);
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs + kSums; ++i) data[i] = args.data[i];
      LANEFOLD_UNROLL_BY(1) for (int axis = args.batch_rank - 1; axis >= 0; --axis) {
        const int64_t index = axis > 0 ? number % args.batch_extents[axis] : number;
        if (axis > 0) number /= args.batch_extents[axis];
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs + kSums; ++i) {
          data[i] += index * args.batch_strides[axis][i];
        }
      }
    }

    LANEFOLD_DEVICE int64_t row(int cell) const {
      return first_row + (kIsTiled ? Panel::own(0, cell / kSquare) : 0);
    }
    LANEFOLD_DEVICE int64_t column(int cell) const {
      return first_column + (kIsTiled ? Panel::own(1, cell % kSquare) : 0);
    }

    // Strides that the role rules out are left out, so that the compiler sees equal addresses.
    LANEFOLD_DEVICE T* at(int operand, int64_t row, int64_t column, int64_t depth = 0) const {
      const int64_t* const strides = args.strides[operand];
      return reinterpret_cast<T*>(
          data[operand] + (of_column(operand) ? 0 : smaller(row, args.rows - 1) * strides[0]) +
          (of_row(operand) ? 0 : smaller(column, args.columns - 1) * strides[1]) +
          (of_cell(operand) ? 0 : depth * strides[2]));
    }

    LANEFOLD_DEVICE T* partial(int64_t of_split, int sum, int64_t row, int64_t column) const {
      const int64_t plane = (((of_split * kSums) + sum) * args.batches.value) + batch;
      return reinterpret_cast<T*>(args.partials) + (((plane * args.rows) + row) * args.columns) +
             column;
    }
  };

  template <int kCount>
  using Sums = T[kCount][kSums];
  /// By input. Only those of a cell are set.
  using CellInputs = T[kInputs + 1][kCells];

  /// `input(i)` gives the value of a row's or a column's input.
  static LANEFOLD_DEVICE void step(const Args& args, const CellInputs& cells, int cell, auto input,
                                   T (&sums)[kSums]) {
    T values[kInputs + kSums + Step::kParams];
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs; ++i) {
      values[i] = of_cell(i) ? cells[i][cell] : input(i);
    }
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) values[kInputs + i] = sums[i];
    LANEFOLD_UNROLL_ALL for (int i = 0; i < Step::kParams; ++i) {
      values[kInputs + kSums + i] = args.params[i].template as<T>();
    }
    Step::run(values, sums);
  }

  static LANEFOLD_DEVICE void fill_panels(const Unit& unit, int64_t first, int depth,
                                          Panels& panels) {
    LANEFOLD_UNROLL_ALL for (int input = 0; input < kInputs; ++input) {
      if (of_cell(input)) continue;
      const bool runs_along_depth = unit.args.strides[input][2] == sizeof(T);
      Values<T, Panel::kShare> share;
      LANEFOLD_UNROLL_ALL for (int i = 0; i < Panel::kShare; ++i) {
        const auto place = Panel::place_of(i, runs_along_depth);
        share.at[i] = *unit.at(input, unit.first_row + place.point, unit.first_column + place.point,
                               first + smaller(place.depth, depth - 1));
      }
      panels.of[panels_before(input)].fill(share, runs_along_depth);
    }
  }

  static LANEFOLD_DEVICE void add_terms(const Unit& unit, const CellInputs& cells, int64_t first,
                                        int64_t end, Panels& panels, Sums<kCells>& sums) {
    LANEFOLD_UNROLL_BY(1) for (; first < end; first += kPanelDepth) {
      const int depth = static_cast<int>(smaller(end - first, int64_t{kPanelDepth}));
      fill_panels(unit, first, depth, panels);
      barrier();
      LANEFOLD_UNROLL_BY(kIsLight ? 4 : 1) for (int k = 0; k < depth; ++k) {
        Values<T, kSquare> own[kInputs + 1];
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs; ++i) {
          if (!of_cell(i)) own[i] = panels.of[panels_before(i)].read_own(of_row(i) ? 0 : 1, k);
        }
        LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; ++cell) {
          const auto input = [&](int i) {
            return own[i].at[of_row(i) ? cell / kSquare : cell % kSquare];
          };
          step(unit.args, cells, cell, input, sums[cell]);
        }
      }
      barrier();
    }
  }

  static LANEFOLD_DEVICE void add_terms(const Unit& unit, const CellInputs& cells, int64_t first,
                                        int64_t end, NothingShared& /*shared*/,
                                        Sums<kCells>& sums) {
    LANEFOLD_UNROLL_BY(kIsLight ? 8 : 1) for (int64_t k = first; k < end; ++k) {
      const auto input = [&](int i) { return *unit.at(i, unit.first_row, unit.first_column, k); };
      step(unit.args, cells, 0, input, sums[0]);
    }
  }

  /// Merges what `leaf(i)` leaves in `sums`, for i in [0, count), as a binary tree.
  template <int kLevels, int kCount>
  static LANEFOLD_DEVICE void merge_all(int64_t count, Sums<kCount>& sums, auto leaf) {
    Sums<kCount> waiting[kLevels];
    int levels = 0;
    LANEFOLD_UNROLL_BY(1) for (int64_t index = 0;; ++index) {
      leaf(index);
      const bool is_last = index + 1 >= count;
      LANEFOLD_UNROLL_BY(1)
      for (int left = merges_after(index, is_last, levels); left > 0; --left) {
        --levels;
        LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCount; ++cell) {
          T values[2 * kSums];
          LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) {
            values[i] = waiting[levels][cell][i];
            values[kSums + i] = sums[cell][i];
          }
          Merge::run(values, sums[cell]);
        }
      }
      if (is_last) return;
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kCount * kSums; ++i) {
        waiting[levels][i / kSums][i % kSums] = sums[i / kSums][i % kSums];
      }
      ++levels;
    }
  }

  static LANEFOLD_DEVICE void fold(const Unit& unit, Shared& shared, Sums<kCells>& sums) {
    const Args& args = unit.args;
    CellInputs cells;
    bool is_needed = !kIsMasked;
    LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; ++cell) {
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kInputs; ++i) {
        if (of_cell(i)) cells[i][cell] = *unit.at(i, unit.row(cell), unit.column(cell));
      }
      if constexpr (kIsMasked) is_needed |= cells[kInputs - 1][cell] != 0;
    }
    if (kIsMasked && kIsTiled) is_needed = barrier_any(is_needed);
    const int64_t first = unit.split * args.split_depth;
    const int64_t end = is_needed ? smaller(first + args.split_depth, args.depth) : first;
    const int64_t blocks = (end - first + kSumBlock - 1) / kSumBlock;
    merge_all<kSplitDepthLevels>(blocks, sums, [&](int64_t block) {
      LANEFOLD_UNROLL_ALL for (T(&cell)[kSums] : sums) Initial::run(nullptr, cell);
      const int64_t start = first + (block * kSumBlock);
      add_terms(unit, cells, start, smaller(start + kSumBlock, end), shared, sums);
    });
  }

  static LANEFOLD_DEVICE void write(const Unit& unit, const Sums<kCells>& sums) {
    constexpr int kRun = Panel::kRun;
    const Args& args = unit.args;
    LANEFOLD_UNROLL_ALL for (int cell = 0; cell < kCells; cell += kRun) {
      const int64_t row = unit.row(cell);
      const int64_t column = unit.column(cell);
      if (row >= args.rows || column >= args.columns) continue;
      LANEFOLD_UNROLL_ALL for (int sum = 0; sum < kSums; ++sum) {
        const bool is_split = args.splits > 1;
        auto* const to =
            reinterpret_cast<std::byte*>(is_split ? unit.partial(unit.split, sum, row, column)
                                                  : unit.at(kInputs + sum, row, column));
        const int64_t stride = is_split ? int64_t{sizeof(T)} : args.strides[kInputs + sum][1];
        Values<T, kRun> run;
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kRun; ++i) run.at[i] = sums[cell + i][sum];
        if (kRun == 4 && stride == sizeof(T) && column + kRun <= args.columns &&
            is_aligned(to, 16)) {
          store_wide(run, to);
          continue;
        }
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kRun; ++i) {
          if (column + i < args.columns) *reinterpret_cast<T*>(to + (i * stride)) = run.at[i];
        }
      }
    }
  }

  static LANEFOLD_DEVICE void merge_splits(const Unit& result) {
    Sums<1> sums;
    merge_all<kMostSplitLevels>(result.args.splits, sums, [&](int64_t split) {
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) {
        sums[0][i] = *result.partial(split, i, result.first_row, result.first_column);
      }
    });
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kSums; ++i) {
      *result.at(kInputs + i, result.first_row, result.first_column) = sums[0][i];
    }
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    const bool takes_tiles = kIsTiled && !args.merges;
    LANEFOLD_UNROLL_BY(1)
    for (int64_t number = takes_tiles ? block_index() : grid_thread(); number < args.units;
         number += takes_tiles ? block_count() : grid_threads()) {
      const Unit unit(args, number, takes_tiles ? Panel::kSide : 1);
      if (args.merges) {
        merge_splits(unit);
        continue;
      }
      Sums<kCells> sums;
      fold(unit, shared, sums);
      write(unit, sums);
    }
  }
};

}  // namespace lanefold::detail::cuda
