#include "graph/derive.h"

#include <map>
#include <numbers>
#include <optional>

#include "graph/term.h"

namespace lanefold::detail::graph {
namespace {

bool is_leaf(const Node& node) {
  return node.op == Opcode::kInput || node.op == Opcode::kTransform;
}

bool is_flat(Opcode op) {
  return op == Opcode::kSign || op == Opcode::kRint || op == Opcode::kFloor ||
         op == Opcode::kInverseScale;
}

// Whether the chain rule passes from the node to its operand of this number.
bool passes(const Node& node, int operand) {
  if (node.operands[operand] == kAbsent || node.is_condition || is_flat(node.op)) return false;
  if (node.op == Opcode::kWhere) return operand != 0;
  if (node.op == Opcode::kDerivedAs) return operand == 1;
  if (node.op == Opcode::kCopysign) return operand == 0;
  return !node.is_reduction() || operand != kWhereNeeded;
}

// Scaling keeps the ratio right where the length itself is out of range.
Term share_of_length(Term own, Term other) {
  const Term scale = inverse_scale(max(abs(own), abs(other)));
  const Term finite = over(own * scale, hypot(own * scale, other * scale));
  // Near 1 the derivative of that ratio would cancel, and that of this form does not.
  const Term slope = other / own;
  const Term near_one = sign(own) / sqrt(1 + (slope * slope));
  return where(abs(own) == HUGE_VAL && isfinite(other), sign(own),
               derived_as(finite, where(abs(own) > abs(other), near_one, finite)));
}

// e^own / (e^own + e^other). No exponential here overflows, so all its derivatives stay finite.
Term share_of_exponentials(Term own, Term other) {
  const Term lead = where(own == other && !isfinite(own), 0, own - other);
  const Term lesser = exp(where(lead < 0, lead, -lead));
  return where(lead < 0, lesser, 1) / (1 + lesser);
}

// Equal values share a derivative evenly.
Term share_of_extreme(Term wins, Term own, Term other, Term seed) {
  return where(own == other, 0.5 * seed, where(wins || isnan(own), seed, 0));
}

// `seed` times the derivative of the node in its operand number `i`. For a reduction, the
// derivative is that of one term.
Term times_slope(Graph& graph, Id id, int i, Term seed) {
  const Node node = graph[id];
  const Term y(graph, id);
  const Term a(graph, node.operands[0]);
  const Term b(graph, node.operands[1]);
  const Term own = i == 0 ? a : b;
  const Term other = i == 0 ? b : a;
  switch (node.op) {
    case Opcode::kSub:
      return i == 0 ? seed : -seed;
    case Opcode::kNeg:
      return -seed;
    case Opcode::kMul:
    case Opcode::kTimes:
    case Opcode::kMasked:
    case Opcode::kDot:
      return times(seed, other);
    case Opcode::kFma:
    case Opcode::kMulAdd:
      return i == 2 ? seed : times(seed, other);
    case Opcode::kDiv:
    case Opcode::kOver:
      return i == 0 ? over(seed, b) : -times(over(seed, b), y);
    case Opcode::kAbs:
      return times(seed, sign(a));
    case Opcode::kCopysign:
      return times(seed, sign(a) * sign(y));
    case Opcode::kSqrt:
      return over(0.5 * seed, y);
    case Opcode::kWhere:
      return i == 1 ? where(a, seed, 0) : where(a, 0, seed);
    case Opcode::kQuickMin:
    case Opcode::kMin:
      return share_of_extreme(own < other, own, other, seed);
    case Opcode::kQuickMax:
    case Opcode::kMax:
      return share_of_extreme(own > other, own, other, seed);
    case Opcode::kFloorMod:
      return i == 0 ? seed : times(seed, apply(Opcode::kRint, {(y - a) / b}));
    case Opcode::kHypot:
      return times(seed, share_of_length(own, other));
    case Opcode::kPow: {
      if (i == 1) return times(seed, times(y, log(a)));
      const Node exponent = graph[b.id()];
      return times(
          seed,
          times(b, pow(a, exponent.op == Opcode::kConstant ? Term(exponent.value() - 1) : b - 1)));
    }
    case Opcode::kExp:
      return times(seed, y);
    case Opcode::kExp2:
    case Opcode::kQuickExp2:
      return times(seed, y * std::numbers::ln2);
    case Opcode::kExpm1:
      return times(seed, exp(a));
    case Opcode::kLog:
      return over(seed, a);
    case Opcode::kLog2:
      return over(seed * std::numbers::log2e, a);
    case Opcode::kLog10:
      return over(seed * std::numbers::log10e, a);
    case Opcode::kLogAddExp:
      return times(seed, share_of_exponentials(own, other));
    case Opcode::kCbrt:
      return over(seed, 3 * (y * y));
    case Opcode::kSinh:
      return times(seed, apply(Opcode::kCosh, {a}));
    case Opcode::kCosh:
      return times(seed, apply(Opcode::kSinh, {a}));
    case Opcode::kAsinh:
      return over(seed, hypot(a, 1));
    case Opcode::kAcosh:
      return over(seed, sqrt(a - 1) * sqrt(a + 1));
    case Opcode::kAtanh:
      // The product keeps its digits near 1, but its derivative would cancel near 0.
      return over(seed, derived_as((1 - a) * (1 + a), 1 - (a * a)));
    case Opcode::kLog1p:
      return over(seed, 1 + a);
    case Opcode::kTanh: {
      // 1 - y^2 would cancel.
      const Term ratio = 2 / (exp(a) + exp(-a));
      return times(seed, derived_as(ratio * ratio, 1 - (y * y)));
    }
    case Opcode::kErf:
      return times(seed, (2 * std::numbers::inv_sqrtpi) * exp(-(a * a)));
    case Opcode::kErfc:
      return times(seed, (-2 * std::numbers::inv_sqrtpi) * exp(-(a * a)));
    case Opcode::kSin:
      return times(seed, cos(a));
    case Opcode::kCos:
      return times(seed, -sin(a));
    case Opcode::kTan:
      return times(seed, 1 + (y * y));
    case Opcode::kAsin:
    case Opcode::kAcos:
      return over(node.op == Opcode::kAsin ? seed : -seed, sqrt((1 - a) * (1 + a)));
    case Opcode::kAtan2:
      return times(seed, over(over(i == 0 ? b : -a, hypot(a, b)), hypot(a, b)));
    case Opcode::kDerivedAs:
      return node.operands[2] == kAbsent ? seed : times(seed, {graph, node.operands[2]});
    case Opcode::kSquaredDistance:
      return times(2 * seed, own - other);
    case Opcode::kLargest:
    case Opcode::kSmallest: {
      const Term share = where(isnan(y), y, 1 / sum(where(a == y, 1, 0)));
      return where(a == y || isnan(y), times(seed, held(share)), 0);
    }
    default:
      return seed;
  }
}

// x * x has one operand twice, and one product does for both.
bool is_square(const Node& node) {
  return (node.op == Opcode::kMul || node.op == Opcode::kDot) &&
         node.operands[0] == node.operands[1];
}

// Calls `visit(operand, chain)` for each operand that the chain rule passes through.
template <class Visit>
void for_each_slope(Graph& graph, Id id, Visit visit) {
  const Node node = graph[id];
  for (int i = 0; i < (is_square(node) ? 1 : 3); ++i) {
    if (!passes(node, i)) continue;
    visit(node.operands[i], [&](Id seed) {
      const Term term(graph, seed);
      return times_slope(graph, id, i, is_square(node) ? 2 * term : term).id();
    });
  }
}

Id plus(Graph& graph, Id sum, Id term) {
  if (term == kAbsent || graph.is_constant(term, 0)) return sum;
  return sum == kAbsent ? term : graph.apply(Opcode::kAdd, {sum, term});
}

// The axes and length of the values from which a node is made.
std::pair<AxisMask, int64_t> domain_of(const Graph& graph, Id id) {
  const Node node = graph[id];
  if (!node.is_reduction() || node.payload != kFeatures) return {node.axes, node.span.length};
  return {node.axes | kFeatures, graph.longest_of(operands_of(node))};
}

}  // namespace

bool is_differentiable(const Graph& graph, Id root) {
  return std::ranges::none_of(graph.below({root}, nullptr, passes), [&](Id id) {
    const Opcode op = graph[id].op;
    return (op >= Opcode::kAnd && op <= Opcode::kLibraryFmod && op != Opcode::kWhere) ||
           op == Opcode::kCountAsReal;
  });
}

std::vector<Id> push(Graph& graph, Items<Id> roots, const std::function<Id(Id)>& tangent_of) {
  std::vector<Id> tangents(graph.size(), kAbsent);
  for (const Id id : graph.below(roots, nullptr, passes)) {
    const Node node = graph[id];
    Id total = kAbsent;
    for_each_slope(graph, id, [&](Id operand, auto chain) {
      if (tangents[operand] != kAbsent) total = plus(graph, total, chain(tangents[operand]));
    });
    if (total != kAbsent && node.is_reduction())
      total = graph.reduce(Opcode::kSum, kFeatures, total, domain_of(graph, id).second);
    if (total != kAbsent && node.op == Opcode::kTransform) total = graph.like(node, {total});
    tangents[id] = plus(graph, total, is_leaf(node) ? tangent_of(id) : kAbsent);
  }
  return mapped(roots,
                [&](Id id) { return tangents[id] != kAbsent ? tangents[id] : graph.constant(0); });
}

std::vector<Adjoint> pull(Graph& graph, Items<Adjoint> roots,
                          const std::function<bool(int source)>& is_wanted, AxisMask summed) {
  // A node's shares are added first, and then summed over the axes that their users have beyond it.
  using Domain = std::pair<AxisMask, int64_t>;
  std::vector<std::map<Domain, Id>> shares(graph.size());
  const auto add_share = [&](Id id, Domain domain, Id share) {
    Id& total = shares[id].try_emplace(domain, kAbsent).first->second;
    total = plus(graph, total, share);
  };
  for (const auto& [node, seed] : roots)
    add_share(node, {graph[seed].axes, graph[seed].span.length}, seed);

  const std::vector<Id> chain = graph.below(mapped(roots, &Adjoint::node), nullptr, passes);
  const auto is_goal = [&](const Node& node) {
    return is_leaf(node) && is_wanted(static_cast<int>(node.payload & ~kTransposed));
  };
  std::vector<bool> is_active(graph.size());
  for (const Id id : chain) {
    is_active[id] = is_goal(graph[id]);
    for_each_slope(graph, id, [&](Id operand, auto /*chain*/) {
      is_active[id] = is_active[id] || is_active[operand];
    });
  }

  std::vector<Adjoint> found;
  for (auto place = chain.rbegin(); place != chain.rend(); ++place) {
    Node node = graph[*place];
    Id total = kAbsent;
    for (auto [domain, share] : shares[*place]) {
      for (const Axis axis : {kFeatures, kColumns, kRows}) {
        if (share != kAbsent && (domain.first & summed & axis) != 0 && !node.has(axis))
          share = graph.reduce(Opcode::kSum, axis, share, domain.second);
      }
      total = plus(graph, total, share);
    }
    if (total == kAbsent || !is_active[*place]) continue;
    if (is_goal(node)) found.push_back({*place, total});
    if (node.op == Opcode::kTransform) {
      node.payload ^= kTransposed;
      total = graph.like(node, {total});
    }
    for_each_slope(graph, *place, [&](Id operand, auto chain_rule) {
      if (is_active[operand]) add_share(operand, domain_of(graph, *place), chain_rule(total));
    });
  }
  return found;
}

}  // namespace lanefold::detail::graph
