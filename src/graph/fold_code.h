// A reduction over pairs as a few pieces of straight code, which a back end only has to call in
// the right order. Each row has its own copy of every FoldCode::Part.
#pragma once

#include "graph/unroll.h"

namespace lanefold::detail::graph {

/// A step takes this many columns, whose chains of instructions overlap.
inline constexpr int kColumnsAtOnce = 4;

/// What to do with the pairs of each row.
struct FoldRecipe : PairFormula {
  enum class Kind : uint8_t {
    /// Sums the pieces.
    kSum,
    /// Finds the least key and its column.
    kLeast,
    /// Sums the weights 2^((key - reference) * rate), and the pieces times those. The reference is
    /// a key near the least.
    kSoft
  };

  Kind kind = Kind::kSum;
  Id key = kAbsent;
  /// Optional: what rounding took from the key.
  Id key_low = kAbsent;
  /// For kSoft. The rate is below 0, and does not vary with the column.
  Id rate = kAbsent;
  /// Optional: a factor of all pieces of kSoft.
  Id common = kAbsent;
  /// What the quick step computes in place of some nodes. A twin has the node's value, or else
  /// makes a sum not finite, which has the careful step redo the block.
  std::unordered_map<Id, Id> quick_twins = {};
  /// What all other kernels compute in place of some nodes.
  std::unordered_map<Id, Id> careful_twins = {};
  /// What bounds take in place of some nodes. No term may become smaller by that.
  std::unordered_map<Id, Id> bound_twins = {};
  /// What a row gives, from its own arrays and the totals below.
  std::vector<Piece> results = {};

  /// All `width` sums of the pieces.
  Term sums() { return total(kFeatures, {3, 1, width}); }
  /// The least key, or the reference and its low part.
  Term reference() { return total(0, {0}); }
  Term reference_low() { return total(0, {1}); }
  Term total_weight() { return total(0, {2}); }

  /// Whether the unrolled code is short enough, and reads no more than `most_features` on a side.
  bool can_unroll(int64_t most_features) const;

 private:
  Term total(AxisMask axes, Span span) {
    return {graph, graph.input(kTotals, axes | kRows | kColumns, span)};
  }
};

/// For a float32 sum: gives its exponentials twins with half the instructions, within 2 ULP too.
void shorten_exponentials(FoldRecipe& recipe);

struct UnrolledFold;

struct FoldCode {
  /// Every kernel but `open_column` takes all of these as its inputs, and gives one part.
  enum Part : uint8_t {
    /// The features of the row's arrays, and then the numbers.
    kRawRow,
    /// The values that depend on the raw row alone.
    kRow,
    /// The place in this block of the column that the row leaves out, or -1.
    kSelf,
    /// The number of this block, as the bits of an integer.
    kBlock,
    /// The total of the blocks so far, and that of a later run of blocks, such as another split.
    kTotal,
    kLaterTotal,
    /// The state of this block's columns so far.
    kState,
    /// The results. For kLeast they end with the winner's block and its place there, which is -1 if
    /// there is none.
    kResult,
    /// For each of the step's columns, what follows from its features, and then its place in the
    /// block. That is -1 past the last column.
    kColumn,
    kParts
  };

  /// Gives a column's values, but for its place, from its features and the numbers.
  Kernel open_column;
  /// Gives kRow.
  Kernel open_row;
  /// Both steps give kState, with the same bits wherever the first `checked` states are finite. The
  /// quick step leaves out no column, and in it 0 times NaN is NaN.
  Kernel quick;
  Kernel careful;
  /// `absorb` adds kState to kTotal, and `merge` adds kLaterTotal to it.
  Kernel absorb;
  Kernel merge;
  /// Gives kResult.
  Kernel finish;

  std::array<int, kParts + 1> starts{};
  std::vector<double> first_state = {};
  std::vector<double> first_total = {};
  /// The first `checked` states are sums. Once the total of such a sum is NaN, it stays NaN.
  int checked = 0;
  bool gives_index = false;
  /// The key in the cache, which is equal only for equal code.
  std::string key = {};
  /// For the methods that leave out pairs.
  std::shared_ptr<const UnrolledFold> unrolled = nullptr;

  int count(Part part) const { return starts[part + 1] - starts[part]; }
  int column_values() const { return count(kColumn) / kColumnsAtOnce; }
};

/// Makes the code, or finds it in the cache. The recipe must pass `can_unroll`.
std::shared_ptr<const FoldCode> fold_code(const FoldRecipe& recipe, bool is_double);

}  // namespace lanefold::detail::graph
