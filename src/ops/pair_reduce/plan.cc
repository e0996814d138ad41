// Plans the fold over pairs: unrolled if the rows are short enough, and otherwise on slabs.
#include <numbers>

#include "metrics/engine/pair_steps.h"
#include "ops/pair_reduce/pair_reduce.h"
#include "ops/softmin/soft_sums.h"

namespace lanefold::detail {
namespace {

using graph::FoldRecipe;
using graph::kColumns;
using graph::kFeatures;
using graph::kRows;
using graph::Term;

FoldRecipe recipe_of(const graph::PairFormula& formula, ReducerKind reducer) {
  FoldRecipe recipe{formula};
  if (reducer == ReducerKind::kSum) {
    recipe.results = {{recipe.sums().id(), {0, 1, recipe.width}}};
    return recipe;
  }
  const Term term(recipe.graph, std::exchange(recipe.pieces, {})[0].term);
  const auto with_sign = [&](Term x) { return reducer == ReducerKind::kMin ? x : -x; };
  Term result = with_sign(recipe.reference());
  recipe.kind = FoldRecipe::Kind::kLeast;
  recipe.key = with_sign(term).id();
  if (reducer == ReducerKind::kLogSumExp) {
    recipe.kind = FoldRecipe::Kind::kSoft;
    recipe.rate = recipe.graph.constant(-std::numbers::log2e);
    result = result + log(recipe.total_weight());
  }
  recipe.results = {{result.id()}};
  return recipe;
}

// An output as [..., rows, features], even if the formula gives one number.
Window result_window(const Call& call, size_t output, const graph::PairFormula& formula) {
  const Window whole = output_window(call, output, Role::kRowPoints);
  return formula.is_vector ? whole : whole.with_axis(1);
}

// The fold on slabs. Its formula is cut into stages, as a metric's is.
class StagedPairs : Steps {
 public:
  StagedPairs(const Call& call, graph::PairFormula formula, ReducerKind reducer,
              const PairArrays& arrays)
      : Steps(call),
        call_(call),
        formula_(std::move(formula)),
        reducer_(reducer),
        arrays_(arrays),
        numbers_{{{}, arrays.numbers}} {
    std::vector<Id> results;
    for (const Id id : formula_.terms()) results.push_back(result_for({formula_.graph, id}));
    staged_ = graph::cut_into_stages(formula_.graph, results, false);
  }

  Planned plan() const {
    if (reducer_ == ReducerKind::kSum) {
      return sum_over_slabs(
          *this, "staged", arrays_.shape, slab(), {{result_window(call_, 0, formula_)}},
          [&](Script& script, const Totals& totals) { add_sums(script, totals); });
    }
    return plan_slabs("staged", arrays_.shape, slab(), [&](Script& script) {
      reducer_ == ReducerKind::kLogSumExp ? add_exponentials(script) : select(script);
    });
  }

 private:
  Id result_for(Term term) {
    graph::Graph& graph = formula_.graph;
    const auto kept = [&](Term value, double otherwise) {
      return formula_.keeps != kAbsent ? where({graph, formula_.keeps}, value, otherwise) : value;
    };
    // Adding 0 turns -0 into 0, which a selection would tell apart. So -0 is free to mark a pair.
    if (reducer_ != ReducerKind::kSum) {
      return kept(reducer_ == ReducerKind::kMax ? 0 - term : term + 0,
                  reducer_ == ReducerKind::kLogSumExp ? -HUGE_VAL : -0.0)
          .id();
    }
    term = kept(term, 0);
    if (arrays_.skips_any() || !graph[term.id()].has(kColumns)) {
      has_mask_ = true;
      term = where(Term(graph, graph.input(graph::kIncoming, kRows | kColumns)) > 0, term, 0);
    }
    return graph.reduce(Opcode::kSum, kColumns, term.id(), 0);
  }

  Dims slab() const {
    const int64_t planes = 2 + staged_.total([](const graph::Node& node) -> int64_t {
      return graph::is_part(node) ? node.span.length : node.has(kRows) && node.has(kColumns);
    });
    const int64_t stored = staged_.total(
        [](const graph::Node& node) { return graph::is_part(node) ? 0 : node.span.length; });
    const int64_t features = formula_.width + 1 + stored + formula_.features(graph::kRowSide) +
                             formula_.features(graph::kColumnSide);
    const int64_t values = 2 * traits().slab_bytes / size_of(computed_);
    const int64_t pairs = std::max<int64_t>(values / planes, 1);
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
      fill_skipped(script, mask, arrays_, 0);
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
    stages_on(script).run_into(plane);
    return plane;
  }

  void give(Script& script, size_t output, const Window& rows) const {
    convert(script, rows, script.part(result_window(call_, output, formula_)));
  }

  void keep_nearest(Script& script, const Window& best, const Window& index) const {
    const Window plane = values(script);
    auto nearest = move_over<SelectNearest>(plane);
    nearest.is_double = is_double();
    nearest.k = 1;
    nearest.exclude_self = arrays_.exclude_self;
    move(script, nearest, {plane, best, index});
  }

  // Slower than that, but it serves rows that skip any of their columns, or all.
  void keep_least(Script& script, const Window& best, const Window& index) const {
    const auto merge = [&](const Window& slab, bool opens) {
      auto least = move_over<KeepLeast>(slab);
      least.is_double = is_double();
      least.opens = opens;
      move(script, least, {slab, best, index});
    };
    script.begin(Script::Sweep::kOnce);
    merge(best, true);
    script.begin(Script::Sweep::kEverySlab);
    const Window plane = values(script);
    fill_skipped(script, plane, arrays_, -0.0);
    merge(plane, false);
  }

  void select(Script& script) const {
    const Window best = for_rows(script);
    const Window index = for_rows(script, 1, DType::kInt64);
    if (arrays_.has_clouds() || formula_.keeps != kAbsent)
      keep_least(script, best, index);
    else
      keep_nearest(script, best, index);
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
    fill_skipped(script, plane, arrays_, -HUGE_VAL);
    sums.add(without_bias(*this, script, plane));
    give(script, 0, sums.finish());
  }

  const Call& call_;
  graph::PairFormula formula_;
  ReducerKind reducer_;
  const PairArrays& arrays_;
  graph::Numbers numbers_;
  bool has_mask_ = false;
  graph::Staged staged_;
};

// Why the fold cannot be unrolled, or else empty.
std::string why_staged(const Call& call, const FoldRecipe& recipe, const PairArrays& arrays) {
  const Steps steps(call);
  if (!steps.can_unroll(recipe)) {
    return join("it needs a short formula of at most ", kMaxKernelParams, " numbers, with up to ",
                std::min(steps.traits().unrolled_features, kSumBlock),
                " features, or vectors of values, in each array");
  }
  if (!arrays.has_clouds()) return {};
  if (!steps.traits().folds_clouds) return "this device takes no clouds in one pass";
  const size_t operands = arrays.windows[0].size() + arrays.windows[1].size() +
                          call.outputs.size() + arrays.tables.size();
  if (operands <= kMaxOperands) return {};
  return join("with clouds it takes at most ", kMaxOperands - arrays.tables.size(),
              " arrays and results together");
}

}  // namespace

Planned plan_pair_reduce(const Call& call, const graph::PairFormula& formula, ReducerKind reducer,
                         const PairArrays& arrays, bool insists) {
  const Steps steps(call);
  const bool has_no_pairs = arrays.shape.from_end(1) <= (arrays.exclude_self ? 1 : 0);
  const bool has_no_terms = std::ranges::all_of(
      formula.pieces, [](const graph::Piece& piece) { return piece.span.length == 0; });
  if ((has_no_pairs || has_no_terms) && reducer == ReducerKind::kSum) return plan_zeros(call);
  // With no pairs, the fold of a constant gives the other reducers' identities.
  graph::PairFormula nothing;
  nothing.pieces = {{nothing.graph.constant(0)}};
  const PairArrays none{{arrays.shape, arrays.exclude_self}};
  const PairArrays& folded = has_no_pairs ? none : arrays;
  FoldRecipe recipe = recipe_of(has_no_pairs ? nothing : formula, reducer);
  if (const std::string reason = why_staged(call, recipe, folded); !reason.empty()) {
    if (insists && arrays.method >= SumMethod::kTree) refuse_method(call, reason);
    return StagedPairs(call, formula, reducer, arrays).plan();
  }
  if (reducer == ReducerKind::kSum && steps.computed() == DType::kFloat32)
    graph::shorten_exponentials(recipe);
  apply_condition(recipe);

  std::vector<Window> results;
  results.reserve(call.outputs.size());
  for (size_t i = 0; i < call.outputs.size(); ++i)
    results.push_back(result_window(call, i, formula));
  return plan_slabs("fused", arrays.shape, arrays.shape,
                    [&](Script& script) { steps.fold(script, recipe, folded, results); });
}

}  // namespace lanefold::detail
