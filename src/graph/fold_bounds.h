// Which columns can matter to a fold. Each sum, or the least key, gives a pair a score. A row has a
// limit for each score, which rises with its totals, and may leave out a pair that is within all.
#pragma once

#include "graph/fold_code.h"

namespace lanefold::detail::graph {

struct FoldBounds {
  /// Take the low and the high end of each of a column's values, or for `of_columns` just the
  /// value, then both ends of each value of kRow, and then the limits. They give 1 if a score may
  /// be above its limit, or else 0. For boxes the greatest score follows, and whether one is surely
  /// above.
  Kernel of_boxes;
  Kernel of_columns;
  /// Takes kRow, kTotal, the limits so far, and those of an Allowance.
  /// Gives the limits. They start at `first_limit`.
  Kernel raise_limits;
  double first_limit = 0;
  int scores = 0;

  /// By Side, the places of the values by which points may be ordered. If `are_paired`, the formula
  /// subtracts or compares each with the one beside it.
  std::array<std::vector<int>, 2> axes;
  bool are_paired = true;
};

FoldBounds bounds_of(const FoldCode& code, bool is_double);

}  // namespace lanefold::detail::graph
