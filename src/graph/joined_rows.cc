#include "graph/joined_rows.h"

#include "core/arithmetic.h"
#include "graph/lower.h"

namespace lanefold::detail::graph {
namespace {

Segment cut_from(Graph& graph, const Segment& segment, Span span) {
  if (span.length > 1 && span == Span{0, 1, segment.length}) return segment;
  if (span.length == 1) span.step = 1;
  return {graph.slice(segment.id, span, span.length != 1), span.length};
}

// A run of features that lies within one segment of each row.
struct Stretch {
  std::vector<Id> ids;
  int64_t length;
};

std::vector<Stretch> stretches_of(Graph& graph, const std::vector<Joined>& rows) {
  if (std::ranges::all_of(rows, [](const Joined& row) { return row.size() == 1; }))
    return {Stretch{mapped(rows, [](const Joined& row) { return row[0].id; }), rows[0][0].length}};
  std::vector<Stretch> stretches;
  // Each row's current segment, and how many of its features are done.
  std::vector<std::pair<size_t, int64_t>> places(rows.size());
  while (places[0].first < rows[0].size()) {
    Stretch stretch{{}, INT64_MAX};
    for (size_t i = 0; i < rows.size(); ++i)
      stretch.length = std::min(stretch.length, rows[i][places[i].first].length - places[i].second);
    for (size_t i = 0; i < rows.size(); ++i) {
      auto& [segment, done] = places[i];
      stretch.ids.push_back(cut_from(graph, rows[i][segment], {done, 1, stretch.length}).id);
      done += stretch.length;
      if (done == rows[i][segment].length) places[i] = {segment + 1, 0};
    }
    stretches.push_back(std::move(stretch));
  }
  return stretches;
}

// One step of a dot product, rounded as in kDot.
Id plus_product(Graph& graph, Id total, Id a, Id b) {
  return total == kAbsent ? graph.apply(Opcode::kMul, {a, b})
                          : graph.apply(Opcode::kMulAdd, {a, b, total});
}

}  // namespace

int64_t joined_length(const Joined& row) {
  int64_t length = 0;
  for (const Segment& segment : row) length += segment.length;
  return length;
}

Joined slice_of(Graph& graph, const Joined& row, Span span) {
  if (span.length == 0) return {cut_from(graph, row[0], {})};
  const bool is_forward = span.step > 0;
  Joined segments;
  // How far the next feature is from the end of the segment at which the walk enters it.
  int64_t ahead = is_forward ? span.start : joined_length(row) - 1 - span.start;
  for (size_t i = 0; span.length > 0; ++i) {
    const Segment& segment = row[is_forward ? i : row.size() - 1 - i];
    if (ahead < segment.length) {
      const int64_t count =
          std::min(span.length, ceil_div(segment.length - ahead, std::abs(span.step)));
      segments.push_back(cut_from(
          graph, segment, {is_forward ? ahead : segment.length - 1 - ahead, span.step, count}));
      span.length -= count;
      ahead += count * std::abs(span.step);
    }
    ahead -= segment.length;
  }
  return segments;
}

Joined apply_to_segments(Graph& graph, Opcode op, const std::vector<Joined>& rows) {
  return mapped(stretches_of(graph, rows), [&](const Stretch& stretch) {
    return Segment{graph.apply(op, stretch.ids), stretch.length};
  });
}

Id reduce_segments(Graph& graph, Opcode op, const std::vector<Joined>& rows) {
  Id total = kAbsent;
  for (const auto& [ids, length] : stretches_of(graph, rows)) {
    const Id second = op == Opcode::kDot ? ids[1] : kAbsent;
    if (second != kAbsent && length == 1 && total != kAbsent) {
      total = plus_product(graph, total, ids[0], second);
    } else {
      const Id own = graph.reduce(op, kFeatures, ids[0], length, second);
      total = total == kAbsent ? own : graph.apply(merge_of(op), {total, own});
    }
  }
  return total;
}

// The product is a sum over the row for each of its features, or else one whole row, which its
// users read in one loop. Both forms add the terms in the same order.
Joined matrix_product(Graph& graph, Id matrix, bool is_transposed, const Joined& row,
                      int64_t length) {
  const int64_t depth = joined_length(row);
  const int64_t along_row = is_transposed ? length : 1;
  const int64_t along_result = is_transposed ? 1 : depth;
  const auto line = [&](Span span) { return cut_from(graph, {matrix, depth * length}, span); };
  Joined sums;
  for (int64_t k = 0; row.size() == 1 && depth > 1 && k < length; ++k) {
    const Segment factors = line({k * along_result, along_row, depth});
    sums.push_back({reduce_segments(graph, Opcode::kDot, {row, {factors}}), 1});
  }
  // A row that differs from pair to pair is not stored, so its features would be dear one by one.
  const AxisMask axes = graph[row[0].id].axes | graph[matrix].axes;
  if (!sums.empty() && (length == 1 || axes == (kRows | kColumns | kFeatures))) return sums;
  Id total = kAbsent;
  for (int64_t k = 0; k < depth; ++k) {
    const Id feature = slice_of(graph, row, {k, 1, 1})[0].id;
    total = plus_product(graph, total, feature, line({k * along_row, along_result, length}).id);
  }
  // Slicing that chain at each feature would take a node for each entry of the matrix.
  for (int64_t k = 0; k < std::ssize(sums); ++k) graph.set_feature(total, k, sums[k].id);
  return {{total, length}};
}

}  // namespace lanefold::detail::graph
