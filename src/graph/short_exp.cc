#include <numbers>

#include "graph/fold_code.h"
#include "lanefold/detail/expr/binary_log.h"

namespace lanefold::detail::graph {
namespace {

// The result is falsely infinite from about x = 66 on. In exchange, a single power of two reaches
// down to the subnormals: the power is 2^32 too large, and the polynomial as much too small.
Term short_exp(Term x) {
  constexpr double kShift = kRounder<float> + 32;
  const Term limited = quick_min(66.5, quick_max(-105, x));
  const Term rounded = mul_add(limited, std::numbers::log2e, kShift);
  const Term whole = rounded - kShift;
  const Term rest = mul_add(whole, -1.4286068203094173e-6, mul_add(whole, -0x1.62e4p-1, limited));
  Term series = 0.00138145592 * 0x1p-32;
  for (const double next : {0.0083687352, 0.041668389, 0.166665211, 0.49999994, 1.0, 1.0})
    series = mul_add(series, rest, next * 0x1p-32);
  const Term fraction_bits(x.graph(), x.graph().apply(Opcode::kBits, {}, 23));
  return series * apply(Opcode::kShiftLeft, {rounded, fraction_bits});
}

// Whether a false infinity in this operand of an unguarded operation shows or does not matter.
bool shows_infinity(Opcode op, int operand) {
  using enum Opcode;
  constexpr Opcode kInAnyOperand[] = {kAdd, kSub, kMul, kNeg, kSum, kDot, kDerivedAs};
  return std::ranges::count(kInAnyOperand, op) != 0 || (operand == 0 && op == kDiv);
}

}  // namespace

void shorten_exponentials(FoldRecipe& recipe) {
  Graph& graph = recipe.graph;
  const std::vector<Id> nodes = graph.below(recipe.terms());
  std::vector<bool> is_hidden(graph.size());
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    const Node node = graph[*id];
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      if (node.operands[i] != kAbsent && (is_hidden[*id] || !shows_infinity(unguarded(node.op), i)))
        is_hidden[node.operands[i]] = true;
    }
    if (node.op != Opcode::kExp || is_hidden[*id] || !node.varies_by_pair()) continue;
    const Term x(graph, node.operands[0]);
    const Term quick = short_exp(x);
    recipe.quick_twins[*id] = quick.id();
    // `held` makes it a node of its own, which is not replaced in turn.
    recipe.careful_twins[*id] = where(quick == HUGE_VAL, exp(held(x)), quick).id();
  }
}

}  // namespace lanefold::detail::graph
