// Writes the kernels of a FoldCode, from an unrolled formula of one pair.
#pragma once

#include <optional>

#include "graph/fold_code.h"

namespace lanefold::detail::graph {

/// A value for each column of a step.
using Several = std::vector<Term>;

/// The unrolled formula, and which of its values are computed once for each row or column.
struct Hoisted {
  Graph graph;
  std::array<std::vector<Id>, 2> values;

  int place_of(Side side, Id id) { return place_in(values[side], id); }
  /// From a side's features and the numbers.
  Kernel opening(Side side, int64_t features, int64_t numbers) const;
  /// For a node whose two operands are a value of each side, their places by Side.
  std::optional<std::array<int, 2>> places_across(Id id) const;
  /// A node that follows from the values of one side, as a term of `to`, where they are `given`.
  Term copy(Id id, Side side, const std::vector<Term>& given, Graph& to) const;
};

/// Writes a kernel whose inputs are in the order in which they are asked for.
struct KernelGraph {
  Graph graph;
  std::vector<Id> taken;

  Term input() { return {graph, taken.emplace_back(graph.input(kX1, kRows, {std::ssize(taken)}))}; }
  std::vector<Term> inputs(size_t count);
  Kernel kernel(const std::vector<Term>& results);
};

class FoldWriter {
 public:
  using Part = FoldCode::Part;

  /// Without `guards`, the products of the chain rule are plain ones.
  explicit FoldWriter(Hoisted& hoisted, bool guards = true) : hoisted_(hoisted), guards_(guards) {}

  Term input(Part part, int64_t index = 0) { return {graph_, graph_.input(part, kRows, {index})}; }
  std::vector<Term> inputs(Part part, size_t count);
  Term constant(double value) { return {graph_, graph_.constant(value)}; }
  Term place(int column) { return {graph_, graph_.input(kPlace, kRows, {column})}; }

  /// A node of the unrolled formula. All its copies are written side by side.
  Several of_pairs(Id id) { return copied(id, kColumnsAtOnce); }
  Term of_row(Id id) { return copied(id, 1)[0]; }
  /// Gives an input of the unrolled formula its value.
  void set(Id id, Term value) { copies_.insert_or_assign(id, Several(kColumnsAtOnce, value)); }

  void give(const std::vector<Term>& results);
  /// Once all values are hoisted, and `code` has its `starts`.
  Kernel kernel(const FoldCode& code);

 private:
  // The Sources of a column's place, and from the next on those of each column's values.
  static constexpr int kPlace = FoldCode::kParts;

  Several copied(Id root, int count);
  Several hoisted_value(Id id);

  Hoisted& hoisted_;
  bool guards_;
  Graph graph_;
  std::unordered_map<Id, Several> copies_;
  std::vector<Id> results_;
};

}  // namespace lanefold::detail::graph
