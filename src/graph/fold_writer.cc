#include "graph/fold_writer.h"

namespace lanefold::detail::graph {

Kernel Hoisted::opening(Side side, int64_t features, int64_t numbers) const {
  Graph whole = graph;
  std::vector<Id> inputs;
  inputs.reserve(features + numbers);
  for (int64_t i = 0; i < features; ++i)
    inputs.push_back(
        whole.input(PairFormula::source_of(side, 0), side == kRowSide ? kRows : kColumns, {i}));
  for (int64_t i = 0; i < numbers; ++i) inputs.push_back(whole.input(kFixed, 0, {i}));
  return extract(whole, inputs, values[side], {});
}

std::optional<std::array<int, 2>> Hoisted::places_across(Id id) const {
  std::array<int, 2> places{};
  for (const Side side : {kRowSide, kColumnSide}) {
    const auto found = std::ranges::find_first_of(values[side], graph[id].operands);
    if (found == values[side].end()) return std::nullopt;
    places[side] = static_cast<int>(found - values[side].begin());
  }
  return places;
}

Term Hoisted::copy(Id id, Side side, const std::vector<Term>& given, Graph& to) const {
  const auto replace = [&](Id one) {
    const auto found = std::ranges::find(values[side], one);
    return found != values[side].end() ? given[found - values[side].begin()].id() : kAbsent;
  };
  return {to, to.copy(graph, {id}, replace)[0]};
}

std::vector<Term> KernelGraph::inputs(size_t count) {
  std::vector<Term> all;
  while (all.size() < count) all.push_back(input());
  return all;
}

Kernel KernelGraph::kernel(const std::vector<Term>& results) {
  return extract(graph, taken, mapped(results, [&](Term result) { return result.in(graph); }), {});
}

std::vector<Term> FoldWriter::inputs(Part part, size_t count) {
  std::vector<Term> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i) all.push_back(input(part, static_cast<int64_t>(i)));
  return all;
}

Several FoldWriter::hoisted_value(Id id) {
  const Node node = hoisted_.graph[id];
  Several values;
  for (int column = 0; column < kColumnsAtOnce; ++column) {
    if (node.op == Opcode::kConstant || node.op == Opcode::kBits) {
      values.emplace_back(graph_, graph_.like(node, node.operands));
      continue;
    }
    const Term value = node.has(kColumns)
                           ? Term(graph_, graph_.input(kPlace + 1 + column, kRows,
                                                       {hoisted_.place_of(kColumnSide, id)}))
                           : input(FoldCode::kRow, hoisted_.place_of(kRowSide, id));
    values.push_back(node.is_condition ? value > 0 : value);
  }
  return values;
}

Several FoldWriter::copied(Id root, int count) {
  const auto is_missing = [&](Id id) { return id != kAbsent && !copies_.contains(id); };
  for (std::vector<Id> path = {root}; is_missing(root);) {
    const Id id = path.back();
    Node node = hoisted_.graph[id];
    const auto* const next = std::ranges::find_if(node.operands, is_missing);
    if (!node.varies_by_pair()) {
      copies_.emplace(id, hoisted_value(id));
    } else if (next != node.operands.end()) {
      // In a sum over features, the sum so far comes first, so that each term is used at once.
      const Id sum = node.operands[2];
      path.push_back(node.op == Opcode::kMulAdd && is_missing(sum) ? sum : *next);
      continue;
    } else {
      if (!guards_) node.op = unguarded(node.op);
      Several values;
      for (int column = 0; column < count; ++column) {
        const auto copy_of = [&](Id one) { return copies_.at(one)[column].id(); };
        values.emplace_back(graph_, graph_.like(node, replaced_operands(node, copy_of)));
      }
      copies_.emplace(id, std::move(values));
    }
    path.pop_back();
  }
  return copies_.at(root);
}

void FoldWriter::give(const std::vector<Term>& results) {
  for (const Term& result : results) results_.push_back(result.in(graph_));
}

Kernel FoldWriter::kernel(const FoldCode& code) {
  std::vector<Id> all;
  for (int part = 0; part < FoldCode::kColumn; ++part) {
    for (const Term& one : inputs(static_cast<Part>(part), code.count(static_cast<Part>(part))))
      all.push_back(one.id());
  }
  for (int column = 0; column < kColumnsAtOnce; ++column) {
    for (int i = 0; i + 1 < code.column_values(); ++i)
      all.push_back(graph_.input(kPlace + 1 + column, kRows, {i}));
    all.push_back(place(column).id());
  }
  return extract(graph_, all, results_, {}, Order::kAsWritten);
}

}  // namespace lanefold::detail::graph
