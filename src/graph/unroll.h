// From a formula on short rows to one on single numbers, so that all of it can stay in registers.
#pragma once

#include "graph/pair_formula.h"

namespace lanefold::detail::graph {

/// The numbers that unrolling would give, or INT64_MAX if a row is too long for it.
int64_t unrolled_size(const Graph& graph, Items<Id> roots);

/// An input of the result is kX1 or kX2, at a place among all the features of that side's arrays.
class Unroller {
 public:
  /// Each key of `twins` is replaced by its value.
  Unroller(const PairFormula& formula, Graph& to, std::unordered_map<Id, Id> twins = {})
      : formula_(formula), to_(to), twins_(std::move(twins)) {}

  /// A node without features has the same value at all.
  Id at(Id id, int64_t feature = 0);

 private:
  Id stand_in(Id id) const;
  Id known(Id id, int64_t feature) const;
  Id unrolled_input(const Node& node, int64_t feature);
  Id unrolled_reduction(const Node& node);

  const PairFormula& formula_;
  Graph& to_;
  std::unordered_map<Id, Id> twins_;
  std::unordered_map<Id, std::vector<Id>> values_;
};

/// The Source of the values that only a fold's finish reads.
inline constexpr int kTotals = kIncoming;

}  // namespace lanefold::detail::graph
