#include <numbers>

#include "graph/short_exp.h"
#include "operator/moves.h"
#include "ops/pair_reduce/pair_reduce.h"

namespace lanefold::detail {
namespace {

using graph::FoldRecipe;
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

}  // namespace

Window result_window(const Call& call, size_t output, const graph::PairFormula& formula) {
  const Window whole = output_window(call, output, Role::kRowPoints);
  return formula.is_vector ? whole : whole.with_axis(1);
}

Planned plan_pair_reduce(const Call& call, const graph::PairFormula& formula, ReducerKind reducer,
                         const PairArrays& arrays) {
  const Steps steps(call);
  const bool has_no_pairs = arrays.shape.from_end(1) <= (arrays.exclude_self ? 1 : 0);
  const bool has_no_terms = std::ranges::all_of(
      formula.pieces, [](const graph::Piece& piece) { return piece.span.length == 0; });
  if ((has_no_pairs || has_no_terms) && reducer == ReducerKind::kSum) return plan_zeros(call);
  // With no pairs, the fold of a constant gives the other reducers' identities.
  graph::PairFormula nothing;
  nothing.pieces = {{nothing.graph.constant(0)}};
  const PairArrays none{{}, {}, arrays.shape, arrays.exclude_self};
  FoldRecipe recipe = recipe_of(has_no_pairs ? nothing : formula, reducer);
  if (!steps.can_unroll(recipe)) return plan_in_stages(call, formula, reducer, arrays);
  if (reducer == ReducerKind::kSum && steps.computed() == DType::kFloat32)
    graph::shorten_exponentials(recipe);

  std::vector<Window> results;
  results.reserve(call.outputs.size());
  for (size_t i = 0; i < call.outputs.size(); ++i)
    results.push_back(result_window(call, i, formula));
  auto whole = std::make_unique<Slabs>("fused", arrays.shape);
  whole->once(
      [&](Script& script) { steps.fold(script, recipe, has_no_pairs ? none : arrays, results); });
  return whole;
}

}  // namespace lanefold::detail
