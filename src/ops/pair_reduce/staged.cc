// For long rows the features are a loop, in the same stages as those of a metric.
#include "metrics/engine/pair_steps.h"
#include "ops/pair_reduce/pair_reduce.h"

namespace lanefold::detail {

const ReduceVariants& greatest_value();

namespace {

using graph::kColumns;
using graph::kFeatures;
using graph::kRows;
using graph::Term;

class StagedPairs : Steps {
 public:
  StagedPairs(const Call& call, graph::PairFormula formula, PairReducer reducer,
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
    if (reducer_ == PairReducer::kSum) {
      sum_over_slabs(*this, *slabs_, {{result_window(call_, 0, formula_)}}, slab(),
                     [&](Script& script, const Totals& totals) { add_sums(script, totals); });
    } else {
      slabs_->each(slab(), [&](Script& script) {
        reducer_ == PairReducer::kLogSumExp ? add_exponentials(script) : select(script);
      });
    }
    return std::move(slabs_);
  }

 private:
  Id result_for(Term term) {
    graph::Graph& graph = formula_.graph;
    // Adding 0 turns -0 into 0, which a selection would tell apart.
    if (reducer_ != PairReducer::kSum)
      return (reducer_ == PairReducer::kMax ? 0 - term : term + 0).id();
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

  Window for_rows(Script& script, int64_t features = 1, std::optional<DType> dtype = {}) const {
    Dims shape = script.extents();
    shape[shape.size() - 1] = features;
    return script.temporary(dtype.value_or(computed_), shape);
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
    nearest.is_double = computed_ == DType::kFloat64;
    nearest.k = 1;
    nearest.exclude_self = arrays_.exclude_self;
    move(script, nearest, {plane, best, index});
    script.begin(Script::Sweep::kOnce);
    if (reducer_ == PairReducer::kMax)
      map_terms(script, {best}, best, [](auto x) { return 0 - x[0]; });
    give(script, 0, best);
    give(script, 1, index);
  }

  // Each row keeps its greatest value so far, and the sum of the exponentials below that.
  void add_exponentials(Script& script) const {
    const Window peak = for_rows(script);
    const Window total = for_rows(script);
    script.begin(Script::Sweep::kOnce);
    fill(script, peak, -HUGE_VAL);
    fill(script, total, 0);
    script.begin(Script::Sweep::kEverySlab);
    const Window plane = values(script);
    if (arrays_.exclude_self) fill_diagonal(script, plane, -HUGE_VAL);
    const Window next = for_rows(script);
    const Window part = for_rows(script);
    const auto below = [](Term x, Term top) { return where(x == top, 1, exp(x - top)); };
    reduce(script, greatest_value()[computed_], {plane}, next);
    map_terms(script, {next, peak}, next, [](auto x) { return max(x[0], x[1]); });
    map_terms(script, {plane, next}, plane, [&](auto x) { return below(x[0], x[1]); });
    reduce(script, summed()[computed_], {plane}, part);
    map_terms(script, {total, peak, next, part}, total,
              [&](auto x) { return mul_add(x[0], below(x[1], x[2]), x[3]); });
    convert(script, next, peak);
    script.begin(Script::Sweep::kOnce);
    map_terms(script, {peak, total}, peak, [](auto x) { return x[0] + log(x[1]); });
    give(script, 0, peak);
  }

  void map_terms(Script& script, std::vector<Window> inputs, const Window& output,
                 const std::function<Term(std::span<const Term>)>& formula) const {
    graph::Graph graph;
    std::vector<Id> ids;
    std::vector<Term> terms;
    terms.reserve(inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i)
      terms.emplace_back(graph, ids.emplace_back(graph.input(graph::kX1 + i, kRows)));
    const Id result = formula(terms).id();
    map(script, backend_.map_variant(graph::extract(graph, ids, {result}, {}), computed_),
        std::move(inputs), {output});
  }

  const Call& call_;
  graph::PairFormula formula_;
  PairReducer reducer_;
  const PairArrays& arrays_;
  graph::Numbers numbers_;
  std::unique_ptr<Slabs> slabs_;
  bool has_mask_ = false;
  graph::Staged staged_;
};

}  // namespace

Planned plan_in_stages(const Call& call, graph::PairFormula formula, PairReducer reducer,
                       const PairArrays& arrays) {
  return StagedPairs(call, std::move(formula), reducer, arrays).plan();
}

}  // namespace lanefold::detail
