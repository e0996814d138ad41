#include "graph/fold_code.h"

#include <numeric>

#include "core/cache.h"
#include "graph/fold_kinds.h"

namespace lanefold::detail::graph {
namespace {

// Code much beyond this would not stay in the processor's instruction cache.
constexpr int64_t kMostUnrolled = 2048;

// A piece as `factors` times a sum over the columns. The factors do not vary with the column.
struct Peeled {
  Summand summand;
  std::vector<Id> factors = {};
  bool is_negated = false;
};

Peeled peeled(const FoldRecipe& recipe, Id term) {
  const Graph& graph = recipe.graph;
  Peeled result{{term}};
  for (;;) {
    const Node node = graph[result.summand.a];
    const auto [a, b, c, d, e] = node.operands;
    // A plain factor of 0 must stay with its terms, or it would hide their NaN.
    const auto can_leave = [&](Id id) {
      return node.op == Opcode::kTimes ? !graph[id].has(kColumns) : graph.is_moderate_constant(id);
    };
    const bool is_product = unguarded(node.op) == Opcode::kMul;
    if (node.op == Opcode::kNeg) {
      result.is_negated = !result.is_negated;
      result.summand.a = a;
    } else if (is_product && (can_leave(a) || can_leave(b))) {
      result.factors.push_back(can_leave(a) ? a : b);
      result.summand.a = can_leave(a) ? b : a;
    } else {
      // A product is fused into its sum.
      if (is_product && recipe.kind == FoldRecipe::Kind::kSum) result.summand = {a, b, node.op};
      return result;
    }
  }
}

std::vector<Id> roots_of(const FoldRecipe& recipe) {
  std::vector<Id> roots = recipe.terms();
  for (const Piece& result : recipe.results) roots.push_back(result.term);
  for (const Id id : {recipe.key, recipe.key_low, recipe.rate, recipe.common, recipe.keeps}) {
    if (id != kAbsent) roots.push_back(id);
  }
  return roots;
}

class Builder {
 public:
  Builder(const FoldRecipe& recipe, bool is_double) : recipe_(recipe) {
    size_t sums = 0;
    for (const Piece& piece : recipe.pieces) {
      pieces_.push_back(peeled(recipe, piece.term));
      sums += piece.span.length;
    }
    kind_ = fold_kind(recipe, sums, recipe.rate != kAbsent ? exact_.at(recipe.rate) : kAbsent,
                      is_double);
  }

  FoldCode build() && {
    FoldWriter quick(hoisted_, false);
    FoldWriter careful(hoisted_);
    FoldWriter absorb(hoisted_);
    FoldWriter merge(hoisted_);
    FoldWriter finish(hoisted_);
    const size_t states = kind_->first_state.size();
    const size_t totals = kind_->first_total.size();
    Unroller twins(recipe_, hoisted_.graph, recipe_.quick_twins);
    quick.give(kind_->step(quick, quick.inputs(FoldCode::kState, states), step_terms(twins)));
    StepTerms terms = step_terms(exact_);
    terms.keeps.emplace();
    for (int column = 0; column < kColumnsAtOnce; ++column) {
      const Term place = careful.place(column);
      terms.keeps->push_back(place >= 0 && place != careful.input(FoldCode::kSelf));
    }
    careful.give(kind_->step(careful, careful.inputs(FoldCode::kState, states), terms));
    const Terms block = kind_->as_total(absorb, absorb.inputs(FoldCode::kState, states));
    absorb.give(kind_->merge(absorb, absorb.inputs(FoldCode::kTotal, totals), block));
    const Terms later = merge.inputs(FoldCode::kLaterTotal, totals);
    merge.give(kind_->merge(merge, merge.inputs(FoldCode::kTotal, totals), later));
    const Terms results = finished(finish, kind_->close(finish.inputs(FoldCode::kTotal, totals)));
    finish.give(results);

    const auto opening = [&](Side side) {
      return hoisted_.opening(side, recipe_.features(side), recipe_.numbers);
    };
    FoldCode code;
    code.open_column = opening(kColumnSide);
    code.open_row = opening(kRowSide);
    const std::array<size_t, FoldCode::kParts> counts = {
        static_cast<size_t>(code.open_row.inputs),
        hoisted_.values[kRowSide].size(),
        1,
        1,
        totals,
        totals,
        states,
        results.size(),
        (hoisted_.values[kColumnSide].size() + 1) * kColumnsAtOnce};
    std::inclusive_scan(counts.begin(), counts.end(), code.starts.begin() + 1);
    code.quick = quick.kernel(code);
    code.careful = careful.kernel(code);
    code.absorb = absorb.kernel(code);
    code.merge = merge.kernel(code);
    code.finish = finish.kernel(code);
    code.first_state = kind_->first_state;
    code.first_total = kind_->first_total;
    code.checked = static_cast<int>(kind_->checked);
    code.gives_index = recipe_.kind == FoldRecipe::Kind::kLeast;
    // Bounds cannot follow the bits of a short exponential, and leave room for its error.
    auto others = recipe_.careful_twins;
    std::erase_if(others, [&](auto twin) { return recipe_.graph[twin.first].op == Opcode::kExp; });
    others.insert(recipe_.bound_twins.begin(), recipe_.bound_twins.end());
    Unroller plain(recipe_, hoisted_.graph, std::move(others));
    terms = step_terms(plain);
    code.unrolled = std::make_shared<UnrolledFold>(
        UnrolledFold{std::move(hoisted_), std::move(terms), std::move(kind_)});
    return code;
  }

 private:
  StepTerms step_terms(Unroller& unroller) const {
    const auto at = [&](Id id, int64_t k = 0) {
      return id != kAbsent ? unroller.at(id, k) : kAbsent;
    };
    StepTerms terms{
        {}, at(recipe_.key), at(recipe_.key_low), at(recipe_.common), at(recipe_.keeps)};
    for (size_t i = 0; i < pieces_.size(); ++i) {
      const auto& [a, b, product] = pieces_[i].summand;
      for (int64_t k = 0; k < recipe_.pieces[i].span.length; ++k)
        terms.summands.push_back({at(a, k), at(b, k), product});
    }
    return terms;
  }

  static void add_at(Terms& all, const Span& span, int64_t k, Term value) {
    Term& total = all[span.start + (k * span.step)];
    total = total.id() == kAbsent ? value : total + value;
  }

  Terms finished(FoldWriter& writer, const Closed& closed) {
    Terms totals(closed.others.begin(), closed.others.end());
    totals.resize(totals.size() + recipe_.width, 0);
    auto next = closed.sums.begin();
    for (size_t i = 0; i < pieces_.size(); ++i) {
      Span span = recipe_.pieces[i].span;
      span.start += std::ssize(closed.others);
      for (int64_t k = 0; k < span.length; ++k, ++next) {
        Term sum = pieces_[i].is_negated ? 0 - next->sum : next->sum;
        for (auto factor = pieces_[i].factors.rbegin(); factor != pieces_[i].factors.rend();
             ++factor)
          sum = times(sum, writer.of_row(exact_.at(*factor, k)));
        add_at(totals, span, k, sum / next->unit);
      }
    }
    for (int64_t i = 0; i < std::ssize(totals); ++i) {
      writer.set(hoisted_.graph.input(kTotals, kRows | kColumns, {i}),
                 totals[i].id() != kAbsent ? totals[i] : writer.constant(0));
    }
    Terms results;
    for (const auto& [term, span] : recipe_.results) {
      results.resize(std::max<size_t>(results.size(), span.start + span.length), 0);
      for (int64_t k = 0; k < span.length; ++k)
        add_at(results, span, k, writer.of_row(exact_.at(term, k)));
    }
    results.insert(results.end(), closed.index.begin(), closed.index.end());
    return results;
  }

  const FoldRecipe& recipe_;
  Hoisted hoisted_;
  Unroller exact_{recipe_, hoisted_.graph, recipe_.careful_twins};
  std::vector<Peeled> pieces_;
  std::unique_ptr<FoldKind> kind_;
};

std::string key_of(const FoldRecipe& recipe, bool is_double) {
  std::string key = "fold";
  const auto add = [&](auto... values) { add_to_key(key, values...); };
  add(is_double, recipe.kind, recipe.key, recipe.key_low, recipe.rate, recipe.common, recipe.keeps,
      recipe.width, recipe.numbers, recipe.graph.size());
  for (Id id = 0; id < recipe.graph.size(); ++id) {
    const Node node = recipe.graph[id];
    add(node.op, node.operands, node.payload, node.axes, node.span);
    for (const auto* twins : {&recipe.quick_twins, &recipe.careful_twins, &recipe.bound_twins})
      add(twins->contains(id) ? twins->at(id) : kAbsent);
  }
  for (const std::vector<int64_t>& widths : recipe.widths) {
    add(widths.size());
    for (const int64_t width : widths) add(width);
  }
  for (const auto* pieces : {&recipe.pieces, &recipe.results}) {
    add(pieces->size());
    for (const Piece& piece : *pieces) add(piece.term, piece.span);
  }
  return key;
}

}  // namespace

bool FoldRecipe::can_unroll(int64_t most_features) const {
  int64_t sums = 0;
  for (const Piece& piece : pieces) sums += piece.span.length;
  return numbers <= kMaxKernelParams &&
         std::max({features(kRowSide), features(kColumnSide), sums}) <= most_features &&
         unrolled_size(graph, roots_of(*this)) <= kMostUnrolled;
}

std::shared_ptr<const FoldCode> fold_code(const FoldRecipe& recipe, bool is_double) {
  const std::string key = key_of(recipe, is_double);
  return cached<FoldCode>(key, [&] {
    auto code = std::make_shared<FoldCode>(Builder(recipe, is_double).build());
    code->key = key;
    return code;
  });
}

}  // namespace lanefold::detail::graph
