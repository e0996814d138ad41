// Interval arithmetic, as a transformation of the graph: from a formula of numbers to a formula of
// boxes. The intervals hold the values as they are computed, rounding included.
#pragma once

#include <optional>

#include "graph/term.h"

namespace lanefold::detail::graph {

/// A condition, or nothing where it is known to be false.
using Flag = std::optional<Term>;

struct Interval {
  Term low = 0;
  Term high = 0;
  /// Where this holds, the value may be anything, NaN too, and the ends mean nothing.
  Flag is_unknown = std::nullopt;
  /// Where this holds, the value is NaN.
  Flag is_nan = std::nullopt;
  /// Optional: a least magnitude, for a value that jumps over 0.
  std::optional<Term> gap = std::nullopt;
  /// What is known beforehand, and saves instructions: the low end is not below 0; the sum of the
  /// ends is NaN wherever the interval is unknown.
  bool is_magnitude = false;
  bool ends_tell = false;

  /// Of stored ends. Both are NaN if all values are, and they are -inf and inf if some are.
  static Interval stored(Term low, Term high);
  /// The ends, or infinities where they are unknown.
  Term least() const { return is_unknown ? where(*is_unknown, -HUGE_VAL, low) : low; }
  Term greatest() const { return is_unknown ? where(*is_unknown, HUGE_VAL, high) : high; }
};

/// The intervals of `roots`, which are numbers in an elementwise formula. `given` has those of its
/// inputs, and of any other nodes below which it need not look. They are terms of `to`, and that of
/// a condition is one of 0 and 1.
std::vector<Interval> bound(const Graph& formula, Items<Id> roots,
                            const std::unordered_map<Id, Interval>& given, Graph& to,
                            bool is_double);

}  // namespace lanefold::detail::graph
