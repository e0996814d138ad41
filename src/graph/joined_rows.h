// Rows that are joined from several. Each segment stays a node of its own, and what is done to the
// row is done to its segments. So no graph holds a join, and no kernel has to choose between
// segments.
#pragma once

#include "graph/graph.h"

namespace lanefold::detail::graph {

/// A node without features repeats.
struct Segment {
  Id id;
  int64_t length;
};
/// At least one segment. Only a row's single segment may be empty.
using Joined = std::vector<Segment>;

int64_t joined_length(const Joined& row);

/// One feature of a row of several segments comes as a node without features.
Joined slice_of(Graph& graph, const Joined& row, Span span);

/// An elementwise operation, and a reduction over the features, on rows of the same length.
Joined apply_to_segments(Graph& graph, Opcode op, const std::vector<Joined>& rows);
Id reduce_segments(Graph& graph, Opcode op, const std::vector<Joined>& rows);

/// The matrix, or its transpose, times the row. The features of `matrix` are its entries, row by
/// row. The result has this `length`, and neither that nor the row's is 0.
Joined matrix_product(Graph& graph, Id matrix, bool is_transposed, const Joined& row,
                      int64_t length);

}  // namespace lanefold::detail::graph
