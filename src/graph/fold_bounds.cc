#include "graph/fold_bounds.h"

#include "graph/bound.h"
#include "graph/fold_kinds.h"

namespace lanefold::detail::graph {
namespace {

Kernel score_test(const Hoisted& hoisted, Items<Id> scores, bool takes_boxes, bool is_double) {
  KernelGraph test;
  std::unordered_map<Id, Interval> boxes;
  for (const Side side : {kColumnSide, kRowSide}) {
    for (const Id id : hoisted.values[side]) {
      const Term low = test.input();
      const Term high = side == kRowSide || takes_boxes ? test.input() : low;
      const bool is_same_for_all = !hoisted.graph[id].reads_memory;
      boxes.emplace(id, Interval::stored(low, is_same_for_all ? low : high));
    }
  }
  std::vector<Term> verdict;
  for (const Interval& score : bound(hoisted.graph, scores, boxes, test.graph, is_double)) {
    const Term limit = test.input();
    const std::vector own = {score.greatest() > limit, score.greatest(), score.least() > limit};
    verdict = verdict.empty() ? own
                              : std::vector{verdict[0] || own[0], quick_max(verdict[1], own[1]),
                                            verdict[2] || own[2]};
  }
  verdict.resize(takes_boxes ? 3 : 1, 0);
  return test.kernel(verdict);
}

// Arithmetic alone hardly ever falls below a limit within its cutoff. So for single columns, of
// which there are many, such a score is tested by the cutoff alone. Boxes still test all of it.
Id by_its_cutoff(Graph& graph, Id score) {
  const Node node = graph[score];
  if (node.op != Opcode::kWhere || !graph.is_constant(node.operands[2], 0)) return score;
  const std::vector<Id> tested = graph.below({node.operands[0]});
  const auto is_known = [&](Id id) {
    return !graph[id].varies_by_pair() || std::ranges::binary_search(tested, id);
  };
  const auto may_vanish = [&](Id id) {
    using enum Opcode;
    const Opcode op = graph[id].op;
    return !is_known(id) && op > kMulAdd && op != kPow && op != kTimes && op != kOver;
  };
  if (std::ranges::any_of(graph.below({node.operands[1]}, is_known), may_vanish)) return score;
  return where({graph, node.operands[0]}, HUGE_VAL, 0).id();
}

Kernel limit_raiser(const FoldCode& code, size_t scores) {
  const UnrolledFold& fold = *code.unrolled;
  KernelGraph raiser;
  const Terms row = raiser.inputs(code.count(FoldCode::kRow));
  const Terms total = raiser.inputs(code.count(FoldCode::kTotal));
  Terms limits = raiser.inputs(scores);
  const Allowance allowance{raiser.input(), raiser.input()};
  const auto of_row = [&](Id id) { return fold.hoisted.copy(id, kRowSide, row, raiser.graph); };
  const Terms raised = fold.kind->limits(total, allowance, of_row);
  // A limit that is NaN leaves the old one.
  for (size_t i = 0; i < scores; ++i) limits[i] = quick_max(raised[i], limits[i]);
  return raiser.kernel(limits);
}

void find_axes(const Hoisted& hoisted, Items<Id> scores, FoldBounds& bounds) {
  for (const Id id : hoisted.graph.below(scores)) {
    const Opcode op = hoisted.graph[id].op;
    const bool relates = op == Opcode::kSub || is_comparison(op);
    const auto places = relates ? hoisted.places_across(id) : std::nullopt;
    if (!places || std::ranges::count(bounds.axes[kColumnSide], (*places)[kColumnSide]) != 0 ||
        !hoisted.graph[hoisted.values[kRowSide][(*places)[kRowSide]]].has(kRows))
      continue;
    for (const Side side : {kRowSide, kColumnSide}) bounds.axes[side].push_back((*places)[side]);
  }
  bounds.are_paired = !bounds.axes[kRowSide].empty();
  for (const Side side : {kRowSide, kColumnSide}) {
    for (int i = 0; !bounds.are_paired && i < std::ssize(hoisted.values[side]); ++i) {
      if (hoisted.graph[hoisted.values[side][i]].reads_memory) bounds.axes[side].push_back(i);
    }
  }
}

}  // namespace

FoldBounds bounds_of(const FoldCode& code, bool is_double) {
  const UnrolledFold& fold = *code.unrolled;
  Hoisted hoisted = fold.hoisted;
  const auto scores = mapped(fold.kind->scores(hoisted.graph, fold.terms), &Term::id);
  const auto rough = mapped(scores, [&](Id score) { return by_its_cutoff(hoisted.graph, score); });
  FoldBounds bounds{.of_boxes = score_test(hoisted, scores, true, is_double),
                    .of_columns = score_test(hoisted, rough, false, is_double),
                    .raise_limits = limit_raiser(code, scores.size()),
                    .first_limit = fold.kind->first_limit,
                    .scores = static_cast<int>(scores.size()),
                    .axes = {}};
  find_axes(hoisted, scores, bounds);
  return bounds;
}

}  // namespace lanefold::detail::graph
