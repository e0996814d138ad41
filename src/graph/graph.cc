#include "graph/graph.h"

#include <cmath>

#include "core/message.h"
#include "core/threads/run_context.h"

namespace lanefold::detail::graph {
namespace {

// Slices and derivatives copy parts of a formula, so a small one can grow without end.
constexpr size_t kMostNodes = 400'000;

bool commutes(Opcode op) {
  return op == Opcode::kAdd || op == Opcode::kMul || op == Opcode::kTimes || op == Opcode::kEqual ||
         op == Opcode::kAnd || op == Opcode::kOr;
}

}  // namespace

size_t Graph::Hash::operator()(const Node& node) const {
  uint64_t hash = static_cast<uint64_t>(node.op);
  const auto mix = [&](uint64_t word) {
    hash = (std::rotl(hash, 29) ^ word) * 0x9E3779B97F4A7C15U;
  };
  for (const Id operand : node.operands) mix(operand);
  mix(node.payload);
  mix(node.span.start);
  mix(node.span.length);
  return hash;
}

Id Graph::intern(const Node& node) {
  note_work(0, 0);
  const auto [place, is_new] = known_.try_emplace(node, size());
  if (is_new) nodes_.push_back(node);
  if (nodes_.size() > kMostNodes)
    fail<ValueError>("formula", "its slices or derivatives take more than ", kMostNodes, " nodes");
  return place->second;
}

Id Graph::constant(double value) {
  return intern({{.op = Opcode::kConstant, .payload = std::bit_cast<uint64_t>(value)}});
}

bool Graph::is_constant(Id id, double value) const {
  return nodes_[id].op == Opcode::kConstant && nodes_[id].payload == std::bit_cast<uint64_t>(value);
}

bool Graph::is_moderate_constant(Id id) const {
  const double size = std::abs(nodes_[id].value());
  return nodes_[id].op == Opcode::kConstant && size >= 0x1p-100 && size <= 0x1p100;
}

Id Graph::input(int source, AxisMask axes, Span span) {
  if ((axes & kFeatures) == 0) span = {span.start};
  return intern({{.op = Opcode::kInput, .payload = static_cast<uint64_t>(source)},
                 axes,
                 axes != 0,
                 false,
                 span});
}

Id Graph::like(const Node& model, Items<Id> operands) {
  Node node{{.op = model.op, .payload = model.payload}};
  std::ranges::copy(operands, node.operands.begin());
  if (node.operands[0] == kAbsent) return intern(model);
  for (const Id id : operands_of(node)) {
    const Node& operand = nodes_[id];
    if (operand.has(kFeatures) && node.has(kFeatures) && operand.span.length != node.span.length) {
      fail<ValueError>("formula", "rows must have the same length, got ", node.span.length, " and ",
                       operand.span.length);
    }
    if (operand.has(kFeatures)) node.span.length = operand.span.length;
    node.axes |= operand.axes;
    node.reads_memory = node.reads_memory || operand.reads_memory;
  }
  if (node.is_reduction()) {
    node.axes &= ~node.payload;
    if (!node.has(kFeatures)) node.span = {};
  }
  if (!node.is_elementwise() && !node.is_reduction()) node.span = model.span;
  node.is_condition =
      is_comparison(node.op) ||
      (node.op >= Opcode::kAnd && node.op <= Opcode::kNot && nodes_[operands[0]].is_condition);
  if (commutes(node.op) && operands[0] > operands[1]) std::swap(node.operands[0], node.operands[1]);
  const Id simpler = simplified(node);
  return simpler != kAbsent ? simpler : intern(node);
}

// As in NumPy, these exponents use multiplication, a root or a division in place of `pow`.
Id Graph::power(Id base, double exponent) {
  const auto square = [&](Id x) { return apply(Opcode::kMul, {x, x}); };
  if (exponent == 0) return constant(1);
  if (exponent == 1) return base;
  if (exponent == 2) return square(base);
  if (exponent == 3) return apply(Opcode::kMul, {square(base), base});
  if (exponent == 4) return square(square(base));
  if (exponent == 0.5) return apply(Opcode::kSqrt, {base});
  return exponent == -1 ? apply(Opcode::kDiv, {constant(1), base}) : kAbsent;
}

Id Graph::simplified(const Node& node) {
  const auto [a, b, c, unused, also_unused] = node.operands;
  const Node first = nodes_[a];
  const auto is = [&](Id id, Opcode op) { return nodes_[id].op == op; };
  switch (node.op) {
    case Opcode::kSub:
      return is_constant(b, 0) ? a : kAbsent;
    case Opcode::kMul:
      if (a == b && is(a, Opcode::kAbs))
        return apply(Opcode::kMul, {first.operands[0], first.operands[0]});
      return is_constant(a, 1) ? b : is_constant(b, 1) ? a : kAbsent;
    case Opcode::kTimes:
      if (is_constant(a, 0) || is_constant(b, 0)) return constant(0);
      return is_moderate_constant(a) || is_moderate_constant(b) ? apply(Opcode::kMul, {a, b})
                                                                : kAbsent;
    case Opcode::kOver:
      if (is_constant(a, 0)) return a;
      return is_moderate_constant(b) ? apply(Opcode::kDiv, {a, b}) : kAbsent;
    case Opcode::kDiv: {
      int exponent = 0;
      const double divisor = nodes_[b].value();
      if (!is_moderate_constant(b) || std::abs(std::frexp(divisor, &exponent)) != 0.5)
        return kAbsent;
      return apply(Opcode::kMul, {a, constant(1 / divisor)});
    }
    case Opcode::kNeg:
      if (is(a, Opcode::kConstant)) return constant(-first.value());
      return is(a, Opcode::kNeg) ? first.operands[0] : kAbsent;
    case Opcode::kAbs:
      if (is(a, Opcode::kConstant)) return constant(std::abs(first.value()));
      return is(a, Opcode::kNeg) || is(a, Opcode::kAbs) ? apply(Opcode::kAbs, {first.operands[0]})
                                                        : kAbsent;
    case Opcode::kNot:
      return is(a, Opcode::kNot) ? first.operands[0] : kAbsent;
    case Opcode::kWhere:
      if (is(a, Opcode::kNot)) return apply(Opcode::kWhere, {first.operands[0], c, b});
      return b == c ? b : kAbsent;
    case Opcode::kPow:
      return is(b, Opcode::kConstant) ? power(a, nodes_[b].value()) : kAbsent;
    default:
      return kAbsent;
  }
}

Id Graph::reduce(Opcode op, Axis axis, Id term, int64_t length, Id second, Id needed) {
  if (nodes_[term].has(axis) || (second != kAbsent && nodes_[second].has(axis)))
    return apply(op, {term, second, needed}, axis);
  // Every term is the same.
  if (op == Opcode::kLargest || op == Opcode::kSmallest)
    return length != 0 ? term : constant(op == Opcode::kLargest ? -HUGE_VAL : HUGE_VAL);
  if (second != kAbsent) term = apply(Opcode::kMul, {term, second});
  return apply(Opcode::kTimes, {term, constant(static_cast<double>(length))});
}

std::vector<Id> Graph::below(Items<Id> roots, const std::function<bool(Id)>& stops,
                             bool (*follows)(const Node&, int operand)) const {
  std::vector<bool> seen(nodes_.size());
  std::vector<Id> found;
  const auto visit = [&](Id id) {
    if (!seen[id]) found.push_back(id);
    seen[id] = true;
  };
  for (const Id root : roots) visit(root);
  for (size_t next = 0; next < found.size(); ++next) {
    if (stops && stops(found[next])) continue;
    const Node& node = nodes_[found[next]];
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      if (node.operands[i] != kAbsent && (follows == nullptr || follows(node, i)))
        visit(node.operands[i]);
    }
  }
  std::ranges::sort(found);
  return found;
}

// The slice moves down to the inputs, so no kernel ever sees one.
Id Graph::slice(Id row, Span span, bool keeps_axis) {
  std::unordered_map<Id, Id>& sliced = slices_[{span, keeps_axis}];
  const auto is_known = [&](Id id) {
    return id == kAbsent || !nodes_[id].has(kFeatures) || sliced.contains(id);
  };
  const auto known = [&](Id id) { return sliced.contains(id) ? sliced[id] : id; };
  if (is_known(row)) return known(row);
  for (const Id id : below({row}, is_known)) {
    if (is_known(id)) continue;
    const Node node = nodes_[id];
    if (node.op == Opcode::kInput) {
      const bool is_empty = keeps_axis && span.length == 0;
      const int64_t start = is_empty ? 0 : node.span.start + (span.start * node.span.step);
      sliced[id] = input(static_cast<int>(node.payload), node.axes & ~(keeps_axis ? 0 : kFeatures),
                         {start, span.length > 1 ? span.step * node.span.step : 1, span.length});
    } else {
      sliced[id] = like(node, replaced_operands(node, known));
    }
  }
  return sliced[row];
}

std::vector<Id> Graph::copy(const Graph& from, Items<Id> roots,
                            const std::function<Id(Id)>& replace) {
  std::unordered_map<Id, Id> copies = {{kAbsent, kAbsent}};
  const auto is_replaced = [&](Id id) { return (copies[id] = replace(id)) != kAbsent; };
  for (const Id id : from.below(roots, is_replaced)) {
    if (copies[id] != kAbsent) continue;
    Node node = from[id];
    for (Id& operand : node.operands) operand = copies[operand];
    copies[id] = like(node, node.operands);
  }
  return mapped(roots, [&](Id root) { return copies[root]; });
}

std::vector<std::vector<Id>> Graph::splice_each(const Code& code, Items<Items<Id>> inputs) {
  std::vector<std::vector<Id>> placed(inputs.size());
  for (const Instruction& written : code.instructions) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto operands = replaced_operands(written, [&](Id id) { return placed[i][id]; });
      placed[i].push_back(written.op == Opcode::kInput ? inputs[i][written.payload]
                                                       : like({written}, operands));
    }
  }
  for (std::vector<Id>& own : placed) own = mapped(code.results, [&](Id id) { return own[id]; });
  return placed;
}

}  // namespace lanefold::detail::graph
