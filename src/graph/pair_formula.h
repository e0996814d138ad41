// A formula over one row of each of several arrays, some of rows and some of columns. Summed over
// the columns, its derivative is another such formula, so this one form serves every order.
#pragma once

#include <numeric>

#include "graph/lower.h"
#include "graph/term.h"

namespace lanefold::detail::graph {

enum Side : uint8_t { kRowSide, kColumnSide };

/// A value that is added to some features of a result. It repeats if it has no features itself.
struct Piece {
  Id term;
  Span span = {0, 1, 1};
};

struct PairFormula {
  Graph graph;
  /// The features of each array, by Side.
  std::array<std::vector<int64_t>, 2> widths;
  /// How many numbers of Source::kFixed the formula reads.
  int64_t numbers = 0;
  std::vector<Piece> pieces;
  /// The features of the result. A single number has one, and is no vector.
  int64_t width = 1;
  bool is_vector = false;
  /// Optional: the condition under which a pair counts. Of the kinds of FoldRecipe only kLeast
  /// reads it, since the others have a term that changes nothing.
  Id keeps = kAbsent;
  /// Optional: a condition that holds wherever `keeps` does, but for rounding. It may tell that no
  /// pair of a block counts where `keeps` cannot.
  Id implied = kAbsent;

  static int source_of(Side side, size_t array) {
    return kX1 + static_cast<int>(side + (2 * array));
  }
  /// For an input that reads an array.
  static Side side_of(const Node& input) { return static_cast<Side>((input.payload - kX1) % 2); }
  static size_t array_of(const Node& input) { return (input.payload - kX1) / 2; }

  /// The features of a side's first `arrays` arrays, by default of all.
  int64_t features(Side side, size_t arrays = SIZE_MAX) const {
    const auto first = std::span(widths[side]).first(std::min(arrays, widths[side].size()));
    return std::reduce(first.begin(), first.end());
  }

  Term add_array(Side side, int64_t features);
  Term add_number() { return {graph, graph.input(kFixed, 0, {numbers++})}; }
  std::vector<Id> terms() const { return mapped(pieces, &Piece::term); }
};

/// A function that the text names and a higher layer knows, such as a metric.
struct NamedCall {
  std::string description;
  std::vector<double> settings;
  /// All are rows, of these lengths.
  std::vector<Term> rows;
  std::vector<int64_t> lengths;
};
using NamedCalls = std::function<Term(const NamedCall&)>;
/// Gives the condition that a difference of rows is no longer than `limit`, one of the formula's
/// numbers, once both are rounded to the dtype of that name.
using Within = std::function<Term(Term difference, Term limit, std::string_view dtype)>;

/// docs/architecture-formulas.md gives the format. Throws ValueError for any other text.
PairFormula parse_pairs(std::string_view text, const NamedCalls& calls, const Within& within);

/// For people to read.
std::string to_text(const PairFormula& formula, const std::vector<double>& numbers);

}  // namespace lanefold::detail::graph
