#include "graph/unroll.h"

#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail::graph {
namespace {

int64_t length_of(const Node& node) { return node.has(kFeatures) ? node.span.length : 1; }

// Whether a node's value needs its operand of this number.
bool reads_operand(const Node& node, int operand) {
  return operand < (node.op == Opcode::kDerivedAs ? 1 : node.is_reduction() ? kWhereNeeded : 5);
}

std::vector<Id> read_by(const Node& node) {
  std::vector<Id> ids;
  for (int i = 0; reads_operand(node, i); ++i) {
    if (node.operands[i] != kAbsent) ids.push_back(node.operands[i]);
  }
  return ids;
}

}  // namespace

int64_t unrolled_size(const Graph& graph, Items<Id> roots) {
  int64_t size = 0;
  for (const Id id : graph.below(roots, nullptr, reads_operand)) {
    // Sums longer than a block are added in another order, which unrolling would not keep.
    int64_t length = length_of(graph[id]);
    if (length > kSumBlock) return INT64_MAX;
    for (const Id operand : read_by(graph[id]))
      length = std::max(length, length_of(graph[operand]));
    size += length;
  }
  return size;
}

Id Unroller::stand_in(Id id) const {
  const auto twin = twins_.find(id);
  return twin != twins_.end() ? twin->second : id;
}

Id Unroller::known(Id id, int64_t feature) const {
  id = stand_in(id);
  return values_.at(id)[formula_.graph[id].has(kFeatures) ? feature : 0];
}

Id Unroller::unrolled_input(const Node& node, int64_t feature) {
  int64_t place = node.span.start + (feature * node.span.step);
  const AxisMask axes = node.axes & ~kFeatures;
  if (node.payload < kX1) return to_.input(static_cast<int>(node.payload), axes, {place});
  const Side side = PairFormula::side_of(node);
  place += formula_.features(side, PairFormula::array_of(node));
  return to_.input(PairFormula::source_of(side, 0), axes, {place});
}

Id Unroller::unrolled_reduction(const Node& node) {
  const std::vector<Id> operands = read_by(node);
  const int64_t length = formula_.graph.longest_of(operands);
  Term total(to_, to_.constant(initial_of(node.op)));
  for (int64_t k = 0; k < length; ++k) {
    Term a(to_, known(operands.front(), k));
    Term b(to_, known(operands.back(), k));
    if (node.op == Opcode::kSquaredDistance) a = b = a - b;
    if (operands.size() == 2)
      total = k == 0 ? a * b : mul_add(a, b, total);
    else
      total = k == 0 ? a : apply(merge_of(node.op), {total, a});
  }
  return total.id();
}

Id Unroller::at(Id id, int64_t feature) {
  const auto is_missing = [&](Id one) { return !values_.contains(stand_in(one)); };
  for (std::vector<Id> path = {stand_in(id)}; is_missing(id);) {
    const Node node = formula_.graph[path.back()];
    const std::vector<Id> operands = read_by(node);
    if (const auto next = std::ranges::find_if(operands, is_missing); next != operands.end()) {
      path.push_back(stand_in(*next));
      continue;
    }
    std::vector<Id> values(length_of(node));
    for (int64_t k = 0; k < std::ssize(values); ++k) {
      std::array<Id, 5> scalars = {kAbsent, kAbsent, kAbsent, kAbsent, kAbsent};
      for (size_t i = 0; i < operands.size() && !node.is_reduction(); ++i)
        scalars[i] = known(operands[i], k);
      values[k] = node.op == Opcode::kInput       ? unrolled_input(node, k)
                  : node.is_reduction()           ? unrolled_reduction(node)
                  : node.op == Opcode::kDerivedAs ? scalars[0]
                                                  : to_.like(node, scalars);
    }
    values_[path.back()] = std::move(values);
    path.pop_back();
  }
  return known(id, feature);
}

}  // namespace lanefold::detail::graph
