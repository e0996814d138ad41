// The fold on slabs, for rows too long to unroll. Its formula is cut into stages, as a metric's is.
#include <numbers>

#include "metrics/engine/pair_steps.h"
#include "ops/pair_reduce/pair_reduce.h"
#include "ops/softmin/soft_sums.h"

namespace lanefold::detail {
namespace {

using graph::kColumns;
using graph::kFeatures;
using graph::kRows;
using graph::Term;

class StagedPairs : Steps {
 public:
  StagedPairs(const Call& call, graph::PairFormula formula, ReducerKind reducer,
              const PairArrays& arrays)
      : Steps(call),
        call_(call),
        formula_(std::move(formula)),
        reducer_(reducer),
        arrays_(arrays),
        numbers_{{{}, arrays.numbers}},
        slabs_(std::make_unique<Slabs>("staged", arrays.shape)) {
    std::vector<Id> results;
    for (const Id id : formula_.terms()) results.push_back(result_for({formula_.graph, id}));
    staged_ = graph::cut_into_stages(formula_.graph, results);
  }

  Planned plan() && {
    if (reducer_ == ReducerKind::kSum) {
      sum_over_slabs(*this, *slabs_, {{result_window(call_, 0, formula_)}}, slab(),
                     [&](Script& script, const Totals& totals) { add_sums(script, totals); });
    } else {
      slabs_->each(slab(), [&](Script& script) {
        reducer_ == ReducerKind::kLogSumExp ? add_exponentials(script) : select(script);
      });
    }
    return std::move(slabs_);
  }

 private:
  Id result_for(Term term) {
    graph::Graph& graph = formula_.graph;
    // Adding 0 turns -0 into 0, which a selection would tell apart.
    if (reducer_ != ReducerKind::kSum)
      return (reducer_ == ReducerKind::kMax ? 0 - term : term + 0).id();
    if (arrays_.exclude_self || !graph[term.id()].has(kColumns)) {
      has_mask_ = true;
      term = where(Term(graph, graph.input(graph::kIncoming, kRows | kColumns)) > 0, term, 0);
    }
    return graph.reduce(Opcode::kSum, kColumns, term.id(), 0);
  }

  Dims slab() const {
    int64_t planes = 2;
    const int64_t in_parts = graph::values_in_parts(staged_);
    int64_t features = formula_.width + 1;
    for (const graph::Stage& stage : staged_.stages) {
      const graph::Node node = staged_.graph[stage.outputs[0]];
      if (graph::is_part(node)) continue;
      if (node.has(kRows) && node.has(kColumns)) planes += std::ssize(stage.outputs);
      features += node.span.length * std::ssize(stage.outputs);
    }
    for (const std::vector<int64_t>& widths : formula_.widths) {
      for (const int64_t width : widths) features += width;
    }
    const int64_t values = 2 * traits().slab_bytes / size_of(computed_);
    const int64_t pairs = std::max<int64_t>(values / (planes + in_parts), 1);
    return choose_slab(arrays_.shape, {pairs, std::max<int64_t>(2 * values / features, 2),
                                       std::max(static_cast<int64_t>(std::sqrt(pairs)),
                                                arrays_.shape.from_end(1) / kSlabsPerRow)});
  }

  StageSteps stages_on(Script& script) const {
    std::vector<Window> sources(2 * std::max(arrays_.windows[0].size(), arrays_.windows[1].size()));
    for (const graph::Side side : {graph::kRowSide, graph::kColumnSide}) {
      for (size_t i = 0; i < arrays_.windows[side].size(); ++i)
        sources[(2 * i) + side] = script.part(arrays_.windows[side][i]);
    }
    Window mask;
    if (has_mask_) {
      mask = script.temporary(computed_, script.extents());
      fill(script, mask, 1);
      if (arrays_.exclude_self) fill_diagonal(script, mask, 0);
    }
    return {*this, script, staged_, numbers_, computed_, std::move(sources), mask};
  }

  void add_sums(Script& script, const Totals& totals) const {
    StageSteps stages = stages_on(script);
    stages.run();
    const Window sums = for_rows(script, formula_.width);
    fill(script, sums, 0);
    for (size_t i = 0; i < formula_.pieces.size(); ++i) {
      const Window part = StageSteps::Placed::of(sums, kRows | kFeatures)
                              .part(formula_.pieces[i].span, true)
                              .view(kRows | kFeatures);
      map(script, added()[computed_], {part, stages.result(i).view(kRows | kFeatures)}, {part});
    }
    if (totals.scaled_down) multiply(script, sums, kRetryScale);
    add_to(*this, script, totals.of[0], sums);
  }

  Window values(Script& script) const {
    const Window plane = script.temporary(computed_, script.extents());
    StageSteps stages = stages_on(script);
    const bool is_direct = stages.aim(0, plane, kRows | kColumns);
    stages.run();
    if (!is_direct) convert(script, stages.result(0).view(kRows | kColumns), plane);
    return plane;
  }

  void give(Script& script, size_t output, const Window& rows) const {
    convert(script, rows, script.part(result_window(call_, output, formula_)));
  }

  void select(Script& script) const {
    const Window best = for_rows(script);
    const Window index = for_rows(script, 1, DType::kInt64);
    const Window plane = values(script);
    auto nearest = move_over<SelectNearest>(plane);
    nearest.is_double = is_double();
    nearest.k = 1;
    nearest.exclude_self = arrays_.exclude_self;
    move(script, nearest, {plane, best, index});
    script.begin(Script::Sweep::kOnce);
    if (reducer_ == ReducerKind::kMax) {
      // Adding 0 keeps the negation from giving -0.
      const Window zeros = for_rows(script);
      fill(script, zeros, 0);
      multiply(script, best, -1);
      map(script, added()[computed_], {best, zeros}, {best});
    }
    give(script, 0, best);
    give(script, 1, index);
  }

  // A log-sum-exp is a soft minimum at temperature 1, with the costs and the result negated.
  void add_exponentials(Script& script) const {
    const SoftSums sums(*this, script, {.scale = -1, .power = 1, .rest = -std::numbers::log2e});
    const Window plane = values(script);
    if (arrays_.exclude_self) fill_diagonal(script, plane, -HUGE_VAL);
    sums.add(without_bias(*this, script, plane));
    give(script, 0, sums.finish());
  }

  const Call& call_;
  graph::PairFormula formula_;
  ReducerKind reducer_;
  const PairArrays& arrays_;
  graph::Numbers numbers_;
  std::unique_ptr<Slabs> slabs_;
  bool has_mask_ = false;
  graph::Staged staged_;
};

}  // namespace

Planned plan_in_stages(const Call& call, graph::PairFormula formula, ReducerKind reducer,
                       const PairArrays& arrays) {
  return StagedPairs(call, std::move(formula), reducer, arrays).plan();
}

}  // namespace lanefold::detail
